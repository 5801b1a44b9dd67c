"""The cell magic %%kymo.

A magic runs its cell from inside a function, which loses top-level `await` and changes tracebacks. So the cell's first
line is only replaced by a call that starts recording. IPython runs the cell as any other, and says when it has ended.
"""

from __future__ import annotations

import shlex
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand

from ._cell import Recording, Refusal, record

MAGIC = "%%kymo"


def _record(line: str) -> Recording:
    try:
        return record(shlex.split(line, comments=True))
    except (Refusal, ValueError) as error:
        raise UsageError(str(error)) from None


class Extension:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._recording: Recording | None = None
        self._depth = 0  # of the cells that the recorded one runs, as %%capture does
        self._events = {"pre_run_cell": self._enter_cell, "post_run_cell": self._leave_cell}

    def load(self) -> None:
        self._shell.kymo = self
        self._shell.input_transformers_cleanup.append(self._transform)
        self._shell.register_magic_function(no_var_expand(lambda line, cell: self._magic(line, cell)), "cell", "kymo")
        self._shell.find_cell_magic("kymo").__doc__ = self._magic.__doc__
        for event, callback in self._events.items():
            self._shell.events.register(event, callback)

    def unload(self) -> None:
        for event, callback in self._events.items():
            self._shell.events.unregister(event, callback)
        del self._shell.magics_manager.magics["cell"]["kymo"]
        self._shell.input_transformers_cleanup.remove(self._transform)
        del self._shell.kymo
        self._finish()

    def _transform(self, lines: list[str]) -> list[str]:
        name, *options = lines[0].split(maxsplit=1) if lines and lines[0].strip() else [""]
        code = [line for line in lines[1:] if line.strip()]
        # Another cell magic is only understood on the first line, so that is left to `_magic`.
        if name != MAGIC or not code or code[0].startswith("%%"):
            return lines
        return [f"get_ipython().kymo.begin({''.join(options).strip()!r})\n", *lines[1:]]

    def begin(self, line: str) -> None:
        if self._recording:
            raise UsageError(f"{MAGIC} cannot be used inside a cell that it profiles")
        self._recording, self._depth = _record(line), 0

    def _finish(self) -> None:
        recording, self._recording = self._recording, None
        if recording:
            print(recording.finish(), end="", flush=True)

    def _enter_cell(self, info: object) -> None:
        self._depth += 1

    def _leave_cell(self, result: object) -> None:
        self._depth -= 1
        if self._depth < 0:
            self._finish()

    def _magic(self, line: str, cell: str) -> object:
        """Profiles this cell, and shows the summary. It takes the options of `kymo attach`, such as --heap."""
        code = self._shell.transform_cell(cell)
        self.begin(line)
        try:
            return self._shell.ev(code) if cell.lstrip().startswith("%%") else self._shell.ex(code)
        finally:
            self._finish()
