"""Keeps a command from dropping a flag in silence, or failing because its reader has left."""

import io
import sys
from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from reranker.errors import InputError


class Command(TyperCommand):
    """Refuses a flag that is given twice but holds one value. Click would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(args=list(args))
        for flag, uses in Counter(given).items():
            if uses > 1 and isinstance(flag, TyperOption) and not (flag.multiple or flag.is_flag):
                raise InputError(
                    f"`{ctx.command_path}` takes only one {flag.opts[0]}. Drop the rest."
                )
        return super().parse_args(ctx, args)


class _Pipe(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def outlive_readers() -> None:
    """Discard output once `head` has left, so that the exit status is still the command's own.

    Click and Rich would exit with 1, which means a failed gate.
    """
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(pipe, stream.encoding, stream.errors, None, True))
