import pytest

from systolica_fpga.flow.delays import slowest_from
from systolica_fpga.flow.report import CriticalPath

SDF = r"""
(CELL (CELLTYPE "top") (INSTANCE )
  (INTERCONNECT system.pe\$0_DSP/O_0 adder/I1 (1000:1000:1000) (1000:1000:1000))
  (INTERCONNECT system.pe\$0_DSP/O_1 sum_SB_DFF_Q_LC/I2 (3000:3000:3000) (3000:3000:3000))
  (INTERCONNECT adder/COUT sum_SB_DFF_Q_LC/I3 (2000:2000:2000) (2000:2000:2000))
  (INTERCONNECT other/O sum_SB_DFF_Q_LC/I2 (9000:9000:9000) (9000:9000:9000)))
(CELL (CELLTYPE "ICESTORM_DSP") (INSTANCE system.pe\$0_DSP)
  (IOPATH CLK O_0 (100:100:100) (100:100:100))
  (IOPATH CLK O_1 (100:100:100) (100:100:100)))
(CELL (CELLTYPE "ICESTORM_LC") (INSTANCE adder)
  (IOPATH I1 COUT (600:650:700) (600:650:700)))
(CELL (CELLTYPE "ICESTORM_LC") (INSTANCE sum_SB_DFF_Q_LC)
  (SETUPHOLD (posedge I2) (posedge CLK) (1200:1200:1200) (0:0:0))
  (SETUPHOLD (posedge I3) (posedge CLK) (800:800:800) (0:0:0)))
"""


@pytest.mark.parametrize(
    ("delays", "path"),
    [({"ICESTORM_DSP": 2.1}, CriticalPath("pe", "sum", 3.6, 3.0, 1)), ({"MULT18X18D": 1}, None)],
)
def test_the_slowest_path_from_a_dsp_starts_with_its_real_delay(tmp_path, delays, path):
    (tmp_path / "top.sdf").write_text(SDF)
    assert slowest_from(tmp_path / "top.sdf", delays) == path
