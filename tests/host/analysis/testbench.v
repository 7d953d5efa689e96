// A user's own testbench: two accelerators deep in a design, with a slow clock and no cocotb.
// Memory answers every read with one command. Only npu0 is given a doorbell.
`timescale 1us / 100ns

module node #(parameter DOORBELL = 0) (input clk, input rst);
  reg [511:0] command;
  initial if (!$value$plusargs("command=%h", command)) $finish;

  reg ring = 0, rvalid = 0;
  reg [1:0] beat = 0;
  wire arvalid, rready, rung;
  always @(negedge rst) ring <= 1;
  always @(posedge clk) if (!rst) begin
    if (rung) ring <= 0;
    if (arvalid) rvalid <= 1;
    if (rvalid && rready) {rvalid, beat} <= {beat != 2'd3, beat + 2'd1};
  end

  systolica core (
      .clk(clk), .rst(rst),
      .s_axil_awaddr(12'h28), .s_axil_wdata(DOORBELL), .s_axil_wstrb(4'hf),
      .s_axil_awvalid(ring), .s_axil_wvalid(ring), .s_axil_awready(rung), .s_axil_bready(1'b1),
      .s_axil_arvalid(1'b0), .s_axil_rready(1'b1),
      .m_axi_arvalid(arvalid), .m_axi_arready(1'b1),
      .m_axi_rvalid(rvalid), .m_axi_rready(rready), .m_axi_rid(1'b1), .m_axi_rresp(2'b0),
      .m_axi_rdata(command[128*beat+:128]), .m_axi_rlast(rvalid ? beat == 3 : 1'bx),
      .m_axi_awready(1'b0), .m_axi_wready(1'b0), .m_axi_bvalid(1'b0), .m_axi_bresp(2'b0));
endmodule

module soc (input clk, input rst);
  node #(1) npu0 (clk, rst);
  node #(0) npu1 (clk, rst);
endmodule

module tb;
  reg clk = 0, rst = 1;
  always begin
    #4.9 clk = 1;
    #2.1 clk = 0;
  end
  soc soc (clk, rst);
  initial begin
    $dumpfile("own.vcd");
    $dumpvars(1, soc.npu0.core, soc.npu1.core);
    #30 rst = 0;
    #700 $finish;
  end
endmodule
