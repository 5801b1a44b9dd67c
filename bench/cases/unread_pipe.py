# The parent waits for its child before it reads the child's output.
# kind: deadlock
# names: collect; full pipe
# cancel: 4
import subprocess

from planted import IS_FIXED, burn


def collect() -> None:
    with subprocess.Popen(["head", "-c", "1000000", "/dev/zero"], stdout=subprocess.PIPE) as child:
        if IS_FIXED:
            child.communicate()
        child.wait()


for _ in burn(700):
    pass
collect()
