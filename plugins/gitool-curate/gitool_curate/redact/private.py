"""The folder beside an output that holds all that could name a patient: the key and the contact sheets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gitool import Caution, InputError, digest, keep_out, locked, output_folder, read_table, write_csv

COLUMNS = ("code", "file", "bytes", "modified")


class PrivateFolder:
    """Gives each input a code, and remembers which is which. Rows of the key are only ever added."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.key, self.sheets = folder, folder / "key.csv", folder / "contact-sheets"
        rows = read_table(self.key, COLUMNS) if self.key.exists() else []
        self._codes = {(row["file"], row["bytes"], row["modified"]): row["code"] for row in rows}
        self._saved = len(self._codes)

    def code(self, file: Path) -> str:
        """A name that comes from the file's content, so that a copy has the same one and its own name is not in it."""
        stat = file.stat()
        known = str(file.resolve()), str(stat.st_size), str(stat.st_mtime_ns)
        if known not in self._codes:
            self._codes[known] = f"v{digest(file)[:12]}"
        return self._codes[known]

    def save(self) -> None:
        if len(self._codes) > self._saved:
            write_csv(self.key, COLUMNS, ((code, *known) for known, code in self._codes.items()))
            self._saved = len(self._codes)


def private_path(out: Path, private: Path | None, inputs: Sequence[Path]) -> Path:
    """Where the private folder goes, once neither it nor `out` is found to lie where it must not."""
    named = out if out.name not in ("", "..") else out.resolve()
    private = private or named.with_name(f"{named.name}-private")
    if private.resolve().is_relative_to(out.resolve()):
        raise InputError(f"{private} is inside {out}, and would be shared with it. Choose another --private.")
    for folder in (out, private):
        keep_out(folder, [path for path in inputs if path.is_dir()])
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, and a folder is needed there. Choose another --out or --private.")
    return private


def holds_files(folder: Path) -> bool:
    return folder.exists() and any(not item.name.startswith(".") for item in folder.iterdir())


@contextmanager
def writing(out: Path, private: Path) -> Iterator[PrivateFolder]:
    """Create both folders, and keep other processes out of them."""
    out.mkdir(parents=True, exist_ok=True)
    private.mkdir(mode=0o700, parents=True, exist_ok=True)
    busy = "is being written by another process. Wait for it, or choose another"
    with locked(out / ".lock", f"{out} {busy} --out."), locked(private / ".lock", f"{private} {busy} --private."):
        folder = PrivateFolder(private)
        output_folder(folder.sheets)
        try:
            yield folder
        finally:
            folder.save()


def must_check(private: Path) -> Caution:
    return Caution(
        f"Text can be missed, so a person must check the result before it is shared. The contact sheets in {private} "
        "show what was removed. They and the key can name patients: do not share that folder."
    )
