"""Rich output: plots, tables, images, and anything that speaks Jupyter's `_repr_*_` protocol."""

from __future__ import annotations

import binascii
import io
import json
import sys
import warnings
import weakref

import _cloche_ipc
import _cloche_report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_METHODS = {
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
    "_repr_svg_": "image/svg+xml",
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
    "_repr_pdf_": "application/pdf",
    "_repr_json_": "application/json",
}
_PLAIN_MAX = 1 << 16

# The figures that this run has shown, each with a hash of how it looked.
drawn: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def _call_repr(value: object, method: str, **arguments: object) -> Any:
    """Look on the class, so that neither a class itself nor a catch-all `__getattr__` answers."""
    if not hasattr(type(value), method):
        return None
    try:
        form = getattr(value, method)(**arguments)
    except Exception:
        return None
    return form[0] if isinstance(form, tuple) and len(form) == 2 else form  # less its metadata


def _is_figure(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ()))


def is_blank(figure: Any) -> bool:
    return len(figure.get_children()) == 1  # its background


def _draw(figure: Any) -> dict[str, Any]:
    """A figure that has been shown is closed, which is why each is shown once."""
    png = io.BytesIO()
    try:
        if not is_blank(figure):
            with warnings.catch_warnings(record=True) as caught:  # they would cite this file
                figure.savefig(png, format="png", bbox_inches="tight")
            for text in dict.fromkeys(str(each.message) for each in caught):
                print(f"matplotlib: {text}", file=sys.stderr)
    finally:
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close(figure)
    content = png.getvalue()
    if not content or drawn.get(figure) == hash(content):
        return {}
    drawn[figure] = hash(content)
    return {"image/png": content}


def _forms_of(value: object) -> dict[str, Any]:
    if _is_figure(value):
        return _draw(value)
    bundle = _call_repr(value, "_repr_mimebundle_", include=None, exclude=None)
    forms = dict(bundle) if isinstance(bundle, dict) else {}
    for method, kind in _METHODS.items():
        if kind not in forms and not (kind == "image/jpeg" and "image/png" in forms):
            forms[kind] = _call_repr(value, method)
    return {kind: form for kind, form in forms.items() if form is not None}


def _as_text(kind: str, form: object) -> str:
    if isinstance(form, bytes) and not kind.startswith("text/") and not kind.endswith("xml"):
        return binascii.b2a_base64(form, newline=False).decode()
    if isinstance(form, bytes):
        return form.decode(errors="replace")
    return form if isinstance(form, str) else json.dumps(form, default=repr)


def show(value: object, *, even_if_plain: bool = False) -> None:
    forms = _forms_of(value)
    if forms or (even_if_plain and not _is_figure(value)):
        forms.setdefault("text/plain", _cloche_report.safely(repr, value)[:_PLAIN_MAX])
        texts = {str(kind): _as_text(str(kind), form) for kind, form in forms.items()}
        _cloche_ipc.request(b"display", json.dumps(texts).encode())


def open_figures() -> list[Any]:
    pyplot = sys.modules.get("matplotlib.pyplot")
    return [pyplot.figure(number) for number in pyplot.get_fignums()] if pyplot else []


def show_last(value: object) -> None:
    """End a run with the figures that are open, and then `value`."""
    for each in [*(figure for figure in open_figures() if figure is not value), value]:
        try:
            show(each)
        except Exception as error:
            print(f"cloche: cannot show a {type(each).__name__}: {error}", file=sys.stderr)
    drawn.clear()
