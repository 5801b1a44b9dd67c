# Children run side by side, and one of them takes far longer.
# kind: thread_imbalance|serial_section
# names: align_reads
# gain: yes
import subprocess
import sys

from planted import IS_FIXED, burn


def align_reads(ms: int) -> None:
    for _ in burn(ms):
        sum(range(5000))


if sys.argv[1:2] == ["child"]:
    align_reads(int(sys.argv[2]))
else:
    shares = (900, 900) if IS_FIXED else (1650, 150)
    for child in [subprocess.Popen([sys.executable, __file__, "child", str(ms)]) for ms in shares]:
        child.wait()
