"""Commands, messages and exit status."""

from __future__ import annotations

import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import click

import imgkit
from imgkit.cli import options
from imgkit.errors import ImgkitError, UsageError

FAILED, WRONG_USAGE, FAILED_QA, INTERRUPTED = 1, 2, 3, 130
PATIENCE = 1.0  # seconds before progress shows
_PRINTING = ("info", "stats", "histogram")


def _say(message: object) -> None:
    text = " ".join(str(message).splitlines())
    print("imgkit:", "".join(each if each.isprintable() else "?" for each in text), file=sys.stderr)


@contextmanager
def _progress(wanted: bool, patience: float = PATIENCE) -> Iterator[Callable[[float], None] | None]:
    start = time.monotonic()
    bars: list[Any] = []

    def show(share: float) -> None:
        if not bars and time.monotonic() - start >= patience:
            from tqdm import tqdm

            bars.append(
                stack.enter_context(
                    tqdm(total=1.0, leave=False, bar_format="{percentage:3.0f}% {bar} {elapsed}<{remaining}")
                )
            )
        for bar in bars:
            bar.update(share - bar.n)

    with ExitStack() as stack:
        yield show if wanted and sys.stderr.isatty() else None


def _given(values: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """The options that were typed, so that defaults live in one place; and whether to talk."""
    source = click.get_current_context().get_parameter_source
    given = {name: value for name, value in values.items() if source(name) == click.core.ParameterSource.COMMANDLINE}
    quiet = given.pop("quiet", False)
    if quiet:
        warnings.simplefilter("ignore")
    return given, not quiet


def _single(command: str, source: str, out: str | None = None, **values: Any) -> None:
    from imgkit import commands
    from imgkit._engine.strips import progress

    given, talk = _given(values)
    with _progress(talk) as show:
        progress.set(show)
        text = commands.run(command, source, out, **given)
    if text is not None:
        click.echo(text, nl=False)


def _batch(command: str, **values: Any) -> int:
    given, talk = _given(values)
    with _progress(talk, 0) as show:
        scans = imgkit.batch(command, **given, progress=show)
    for scan in scans:
        for warning in scan.warnings if talk else ():
            _say(f"warning: {warning}")
        if scan.error:
            _say(f"error: {scan.error}")
    counts = {status: sum(scan.status == status for scan in scans) for status in ("done", "skipped", "failed")}
    click.echo("{done} done, {skipped} already done, {failed} failed".format(**counts))
    return FAILED if counts["failed"] else 0


def _qa(fail_on: str | None, **values: Any) -> int:
    from imgkit.qa.report import summary, write_report

    given, talk = _given(values)
    with _progress(talk, 0) as show:
        scans = write_report(**given, progress=show)
    click.echo(summary(scans, given["out"]), nl=False)
    failing = {"warn": ("warn", "fail"), "fail": ("fail",), "never": ()}[fail_on or "fail"]
    return FAILED_QA if any(scan["verdict"] in failing for scan in scans) else 0


def _version(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from imgkit import _core
        from imgkit._core import team
        from imgkit._engine.threads import thread_count

        openmp = f"OpenMP on, {thread_count()} threads" if team.OPENMP else "OpenMP off"
        click.echo(f"imgkit {imgkit.__version__} ({_core.VARIANT} kernels, {openmp})")
        context.exit()


def _command(name: str, callback: Any, params: list[Any], help: str, example: str) -> click.Command:
    return click.Command(
        name,
        callback=callback,
        params=[*params, *options.COMMON],
        help=help,
        epilog=f"\b\nExample:\n  imgkit {example}",
    )


def build() -> click.Group:
    version = click.Option(
        ["--version"],
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=_version,
        help="Show the version, CPU variant and threads.",
    )
    top = click.Group(
        "imgkit",
        params=[version],
        no_args_is_help=False,
        help="Edges, statistics, previews and QA for multispectral and hyperspectral scans.\n\n"
        "IN is a TIFF, ENVI, PNG, JPEG or .npy file, or a quoted pattern of per-band files. "
        "OUT's extension picks the format: .png and .jpg are pictures; .tif, .hdr and .npy hold the values.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    many = click.Group(
        "batch",
        no_args_is_help=False,
        help="Run a command on many scans.\n\nIN is files, folders or patterns. Run again, it does only what is left.",
        epilog="\b\nExample:\n  imgkit batch edges scans --out edge-maps --method sobel",
    )
    for name, command in options.SINGLE.items():
        files = [click.Argument(["source"], metavar="IN"), *[click.Argument(["out"])] * (name not in _PRINTING)]
        top.add_command(
            _command(
                name, partial(_single, name), [*files, *command.options], command.help, f"{name} {command.example}"
            )
        )
        own = [*options.MANY, *[options.FORMAT] * (name not in _PRINTING), *command.options]
        example = f"batch {name} scans --out results {command.example[command.example.index('--') :]}"
        many.add_command(_command(name, partial(_batch, name), own, command.help, example))
    top.add_command(many)
    top.add_command(
        _command(
            "qa", _qa, [*options.MANY, *options.QA], "Check scans, and report which to redo.", "qa scans --out report"
        )
    )
    return top


def _hint(error: click.UsageError) -> str:
    command = error.ctx.command_path.removeprefix("imgkit ") if error.ctx else None
    single = command in options.SINGLE
    if isinstance(error, click.NoSuchOption) and error.option_name in ("--out", "--output", "-o") and single:
        return "Redirect the output with >." if command in _PRINTING else "Name the output right after the input."
    if "extra argument" not in error.message:
        return ""
    plot = "For a plot, use --plot OUT. " * (command in ("stats", "histogram"))
    return f"{plot}Quote a pattern of per-band files, or use `imgkit batch` for many scans."


def run(arguments: list[str]) -> int:
    """The exit status. Every error is one line."""
    # Being told to stop cleans up as Ctrl-C does.
    previous = {
        number: signal.signal(number, signal.default_int_handler)
        for number in (signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) == signal.SIG_DFL
    }
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            warnings.simplefilter("default", imgkit.ImgkitWarning)
            if not arguments:
                return build().main(["--help"], "imgkit", standalone_mode=False) or WRONG_USAGE
            return build().main(arguments, "imgkit", standalone_mode=False) or 0
    except click.UsageError as error:
        hint = _hint(error)
        message = f"{error.message.rstrip('.')}. {hint}" if hint else error.format_message()
        _say(f"error: {message} See `{error.ctx.command_path if error.ctx else 'imgkit'} --help`.")
        return WRONG_USAGE
    except (click.Abort, KeyboardInterrupt):
        _say("interrupted")
        return INTERRUPTED
    except (ImgkitError, OSError) as error:
        _say(f"error: {error}")
        if not isinstance(error, ImgkitError):  # what is still buffered for a full or closed stdout must not fail again
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return WRONG_USAGE if isinstance(error, UsageError) else FAILED
    except MemoryError:
        _say("error: out of memory; try --window, --bands or fewer --threads")
        return FAILED
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
