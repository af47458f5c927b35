"""Time imgkit against its fastest peers and one read of the bytes, and print Markdown tables.

Each time is the best of several runs, with a warm page cache. Every peer's answer is checked against ours.
A figure that misses its target is marked with ✗. Run nothing else meanwhile.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.commands import commands, memory
from bench.functions import dense, files, functions
from bench.kernels import chart, kernels, layouts, sweep
from bench.palettes import palettes

import imgkit


def main():
    suites = {
        each.__name__: each for each in (kernels, layouts, sweep, functions, dense, files, palettes, commands, memory)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(suites)}; by default all")
    parser.add_argument("--chart", type=os.path.abspath, help="draw the kernels' speed-ups to this file")
    arguments = parser.parse_args()
    compileall.compile_dir(Path(imgkit.__file__).parent, quiet=1)
    subprocess.run([sys.executable, "-m", "imgkit", "--version"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in arguments.suites or suites:
            suites[name]()
    if arguments.chart:
        chart(arguments.chart)


if __name__ == "__main__":
    main()
