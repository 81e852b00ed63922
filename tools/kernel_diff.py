"""Shows how the plans and kernels of a corpus of calls differ between two commits.

A pure refactoring shows nothing and exits with 0. `make diff BASE=main` calls this.
"""

import argparse
import hashlib
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT / "tools" / "kernel_corpus.py"
RECORDS = ROOT / "build" / "kernel-diff"


def git(*arguments):
    return subprocess.check_output(["git", "-C", ROOT, *arguments])


def write_records(source, folder, pattern):
    """Runs today's corpus on the package in `source`, as one process for each core."""
    partial, shards = folder.with_suffix(".partial"), os.cpu_count()
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)

    def run(shard):
        command = [sys.executable, CORPUS, partial, pattern, str(shard), str(shards)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(source)}, check=True)

    with ThreadPoolExecutor(shards) as pool:
        list(pool.map(run, range(shards)))
    shutil.rmtree(folder, ignore_errors=True)
    return partial.rename(folder)


def records_of(revision, pattern):
    """The folder of one file for each call. A commit's is kept until the corpus changes."""
    if revision is None:
        return write_records(ROOT / "src", RECORDS / "working-tree", pattern)
    key = git("rev-parse", f"{revision}:src") + CORPUS.read_bytes() + pattern.encode()
    folder = RECORDS / hashlib.sha256(key).hexdigest()[:12]
    if folder.exists():
        return folder
    with tempfile.TemporaryDirectory() as checkout:
        with tarfile.open(fileobj=io.BytesIO(git("archive", revision, "src"))) as archive:
            archive.extractall(checkout, filter="data")
        return write_records(Path(checkout, "src"), folder, pattern)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", nargs="?", default="HEAD", help="by default, HEAD")
    parser.add_argument("other", nargs="?", help="by default, the working tree")
    parser.add_argument("-k", default="", help="only the calls whose names match this pattern")
    parser.add_argument("--names", action="store_true", help="list the calls, not the lines")
    options = parser.parse_args()
    before, after = (records_of(x, options.k) for x in (options.base, options.other))
    count = len(os.listdir(after))
    if not count:
        sys.exit(f"no call's name matches {options.k!r}")
    form = ["--name-only"] if options.names else []
    command = ["git", "--no-pager", "diff", "--no-index", *form, before.name, after.name]
    status = subprocess.run(command, cwd=RECORDS).returncode
    print(f"{count} calls: {'some differ' if status else 'no difference'}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
