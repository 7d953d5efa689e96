// A bus master with the accelerator's ports, which times the memory's answers from the inside.
//
// Writing GO starts READS read bursts and WRITES write bursts of BEATS beats each, back to back
// from ADDRESS. Each word written is its own beat number. `irq` rises when all are answered.
module systolica (
    input clk, input rst, output irq,

    output m_axi_awid, output [19:0] m_axi_awaddr, output [7:0] m_axi_awlen,
    output [2:0] m_axi_awsize, output [1:0] m_axi_awburst,
    output m_axi_awvalid, input m_axi_awready,
    output [31:0] m_axi_wdata, output [3:0] m_axi_wstrb, output m_axi_wlast,
    output m_axi_wvalid, input m_axi_wready,
    input m_axi_bid, input [1:0] m_axi_bresp, input m_axi_bvalid, output m_axi_bready,
    output m_axi_arid, output [19:0] m_axi_araddr, output [7:0] m_axi_arlen,
    output [2:0] m_axi_arsize, output [1:0] m_axi_arburst,
    output m_axi_arvalid, input m_axi_arready,
    input m_axi_rid, input [31:0] m_axi_rdata, input [1:0] m_axi_rresp, input m_axi_rlast,
    input m_axi_rvalid, output m_axi_rready,

    input [11:0] s_axil_awaddr, input [2:0] s_axil_awprot,
    input s_axil_awvalid, output s_axil_awready,
    input [31:0] s_axil_wdata, input [3:0] s_axil_wstrb, input s_axil_wvalid, output s_axil_wready,
    output [1:0] s_axil_bresp, output reg s_axil_bvalid, input s_axil_bready,
    input [11:0] s_axil_araddr, input [2:0] s_axil_arprot,
    input s_axil_arvalid, output s_axil_arready,
    output reg [31:0] s_axil_rdata, output [1:0] s_axil_rresp,
    output reg s_axil_rvalid, input s_axil_rready
);
  // Register numbers, which the tests read from this file. NEVER gets no answer.
  localparam GO = 0, ADDRESS = 1, BEATS = 2, READS = 3, WRITES = 4, STROBES = 5;
  localparam AR_DELAY = 6, AW_DELAY = 7, SLOW = 8;
  localparam NOW = 16, AR = 17, R = 18, R_LAST = 19, AW = 20, W = 21, B = 22;
  localparam AR_FIRST = 23, R_FIRST = 24, R_FINAL = 25, AW_FINAL = 26, W_FINAL = 27, B_FINAL = 28;
  localparam R_SUM = 29, R_RESP = 30, B_RESP = 31, WITHDRAWN = 32;
  localparam AR_STALLS = 33, AW_STALLS = 34, W_STALLS = 35;
  localparam GARBAGE = 62, NEVER = 63;

  reg [31:0] r[0:63];
  reg running, r_waiting, b_waiting;
  reg [31:0] r_held;
  integer i;

  wire ar = m_axi_arvalid & m_axi_arready, rd = m_axi_rvalid & m_axi_rready;
  wire aw = m_axi_awvalid & m_axi_awready, wr = m_axi_wvalid & m_axi_wready;
  wire b = m_axi_bvalid & m_axi_bready;

  assign irq = running && r[R_LAST] == r[READS] && r[B] == r[WRITES];
  assign {m_axi_arid, m_axi_arsize, m_axi_arburst} = {1'd1, 3'd2, 2'd1};
  assign {m_axi_awid, m_axi_awsize, m_axi_awburst} = {1'd0, 3'd2, 2'd1};
  assign m_axi_arlen = r[BEATS] - 1;
  assign m_axi_awlen = r[BEATS] - 1;
  assign m_axi_araddr = r[ADDRESS] + 4 * r[BEATS] * r[AR];
  assign m_axi_awaddr = r[ADDRESS] + 4 * r[BEATS] * r[AW];
  assign m_axi_arvalid = running && r[AR] < r[READS] && r[NOW] >= r[AR_DELAY];
  assign m_axi_awvalid = running && r[AW] < r[WRITES] && r[NOW] >= r[AW_DELAY];
  assign m_axi_wvalid = running && r[W] < r[WRITES] * r[BEATS];
  assign m_axi_wdata = r[W];
  assign m_axi_wstrb = r[STROBES];
  assign m_axi_wlast = (r[W] + 1) % r[BEATS] == 0;
  assign m_axi_rready = running && (!r[SLOW] || r[NOW] % 4 == 0);
  assign m_axi_bready = m_axi_rready;

  reg accepting;
  assign {s_axil_awready, s_axil_wready, s_axil_arready} = {accepting, accepting, 1'b1};
  assign {s_axil_bresp, s_axil_rresp} = 0;

  always @(posedge clk) begin
    if (running) r[NOW] <= r[NOW] + 1;
    if (ar) r[AR] <= r[AR] + 1;
    if (ar && r[AR] == 0) r[AR_FIRST] <= r[NOW];
    if (rd && r[R] == 0) r[R_FIRST] <= r[NOW];
    if (rd) begin
      r[R] <= r[R] + 1;
      r[R_LAST] <= r[R_LAST] + (m_axi_rlast & m_axi_rid);
      r[R_FINAL] <= r[NOW];
      r[R_SUM] <= r[R_SUM] + m_axi_rdata;
      r[R_RESP] <= r[R_RESP] | m_axi_rresp;
    end
    if (aw) {r[AW], r[AW_FINAL]} <= {r[AW] + 32'd1, r[NOW]};
    if (wr) {r[W], r[W_FINAL]} <= {r[W] + 32'd1, r[NOW]};
    if (b) {r[B], r[B_FINAL], r[B_RESP]} <= {r[B] + 32'd1, r[NOW], r[B_RESP] | m_axi_bresp};
    if (m_axi_arvalid && !ar) r[AR_STALLS] <= r[AR_STALLS] + 1;
    if (m_axi_awvalid && !aw) r[AW_STALLS] <= r[AW_STALLS] + 1;
    if (m_axi_wvalid && !wr) r[W_STALLS] <= r[W_STALLS] + 1;

    {r_waiting, b_waiting, r_held} <= {m_axi_rvalid & !rd, m_axi_bvalid & !b, m_axi_rdata};
    if (r_waiting && (!m_axi_rvalid || m_axi_rdata != r_held) || b_waiting && !m_axi_bvalid)
      r[WITHDRAWN] <= 1;

    accepting <= s_axil_awvalid && s_axil_wvalid && !accepting;
    if (s_axil_bready) s_axil_bvalid <= 0;
    if (accepting) begin
      s_axil_bvalid <= s_axil_awaddr[7:2] != NEVER;
      r[s_axil_awaddr[7:2]] <= s_axil_wdata;
      if (s_axil_awaddr[7:2] == GO) begin
        running <= 1;
        for (i = NOW; i < GARBAGE; i = i + 1) r[i] <= 0;
      end else running <= 0;
    end
    if (s_axil_rready) s_axil_rvalid <= 0;
    if (s_axil_arvalid) begin
      s_axil_rvalid <= s_axil_araddr[7:2] != NEVER;
      s_axil_rdata <= r[s_axil_araddr[7:2]];
    end

    if (rst) {running, r_waiting, b_waiting, accepting, s_axil_bvalid, s_axil_rvalid} <= 0;
  end
endmodule
