"""Writes `<study>/report/` around the files that users keep or have edited there."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from hqnn.results.ownership import RECEIPT_FILE, remove_own, write_own

PAGE_FILE = "index.html"
_PARTS = ("figures", "tables")
_EARLIER_LINK = re.compile(r'<a href="((?:figures|tables)/[\w-]+\.\w+)">(?:CSV|LaTeX|PDF|PNG)</a>')


def write_report_folder(folder: Path, files: Mapping[str, str | bytes], page: str) -> Path:
    """`files` are named as the page links them, such as `tables/best.csv`. Returns the page's path."""
    is_earlier = _earlier_files(folder).__contains__
    for name, content in files.items():
        written = write_own(folder / name, content, is_earlier).relative_to(folder).as_posix()
        if written != name:
            page = page.replace(f'href="{name}"', f'href="{written}"')
    for part in _PARTS:  # an earlier report may have had figures and tables that this one has not
        names = [Path(name).name for name in files if name.startswith(f"{part}/")]
        remove_own(folder / part, names, is_earlier)
    return write_own(folder / PAGE_FILE, page, is_earlier)


def _earlier_files(folder: Path) -> set[Path]:
    """A report from before receipts: its page, written last, and the unedited files that it links."""
    page = folder / PAGE_FILE
    if (folder / RECEIPT_FILE).exists() or not page.is_file():
        return set()
    text = page.read_text(encoding="utf-8", errors="replace")
    linked = [path for name in _EARLIER_LINK.findall(text) if (path := folder / name).is_file()]
    if not linked:
        return set()
    times = {path: path.stat().st_mtime for path in linked}
    written = page.stat().st_mtime
    # In a copy whole folders may be newer than the page, and then times tell nothing.
    folders = ([time for path, time in times.items() if path.parent.name == part] for part in _PARTS)
    is_copy = any(median(each) > written for each in folders if each)

    def is_unedited(path: Path) -> bool:
        if path.suffix == ".png":
            return f'base64,{base64.b64encode(path.read_bytes()).decode()}"' in text
        return is_copy or times[path] <= written

    return {page, *filter(is_unedited, linked)}
