"""Builds and launches programs with either MPI."""

from harness import execute, need

FAMILIES = ["openmpi", "mpich"]
OPTIONS = {"openmpi": ["--oversubscribe", "--allow-run-as-root", "--mca", "mpi_yield_when_idle", "1"], "mpich": []}


class Mpi:
    def __init__(self, family, kymo, build):
        need(f"mpirun.{family}", f"mpicc.{family}")
        self.family, self.kymo, self.build = family, kymo, build
        self.compiler = f"mpicc.{family}"

    @property
    def ranks(self):
        return self.build("ranks.c", compiler=self.compiler)

    def launcher(self, count=2):
        return [f"mpirun.{self.family}", *OPTIONS[self.family], "-n", count]

    def record(self, *command, count=2, **options):
        """With kymo in front of the launcher."""
        return self.kymo.record(*self.launcher(count), *command, **options)

    def record_inside(self, *command, count=2, flags=(), wrapper=()):
        run = self.kymo.next_run()
        inner = [self.kymo.program, "run", "-o", run.folder, *flags, "--", *command]
        run.result = execute([*self.launcher(count), *wrapper, *inner], cwd=self.kymo.folder)
        return run


def by_call(run, *options):
    return {(row["rank"], row["name"]): row for row in run.view("mpi", *options)}


def arrows(run):
    """For each: the ranks at its ends, and their tags."""
    ends = """(select slice.id, process.name as process, extract_arg(slice.arg_set_id, 'debug.tag') as tag
        from slice join thread_track on thread_track.id = track_id join thread using (utid) join process using (upid)
        where slice.name not in ('pthread_create', 'thread start'))"""
    (rows,) = run.sql(
        f"select a.process, b.process, a.tag, b.tag from flow join {ends} a on a.id = slice_out "
        f"join {ends} b on b.id = slice_in"
    )
    return sorted((int(start.split()[2]), int(end.split()[2]), *tags) for start, end, *tags in rows)
