"""Rich output: plots, tables, images, and anything that speaks Jupyter's `_repr_*_` protocol."""

from __future__ import annotations

import binascii
import io
import json
import sys

import _cloche_link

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


def _ask(value: object, method: str, **arguments: object) -> Any:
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


def _draw(figure: Any) -> dict[str, Any]:
    """A figure that has been shown is closed, which is why each is shown once."""
    png = io.BytesIO()
    try:
        figure.savefig(png, format="png", bbox_inches="tight")
    finally:
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close(figure)
    return {"image/png": png.getvalue()}


def _forms_of(value: object) -> dict[str, Any]:
    if _is_figure(value):
        return _draw(value)
    bundle = _ask(value, "_repr_mimebundle_", include=None, exclude=None)
    forms = dict(bundle) if isinstance(bundle, dict) else {}
    for method, kind in _METHODS.items():
        if kind not in forms and not (kind == "image/jpeg" and "image/png" in forms):
            forms[kind] = _ask(value, method)
    return {kind: form for kind, form in forms.items() if form is not None}


def _as_text(kind: str, form: object) -> str:
    if isinstance(form, bytes) and not kind.startswith("text/") and not kind.endswith("xml"):
        return binascii.b2a_base64(form, newline=False).decode()
    if isinstance(form, bytes):
        return form.decode(errors="replace")
    return form if isinstance(form, str) else json.dumps(form, default=repr)


def show(value: object, *, even_if_plain: bool = False) -> None:
    forms = _forms_of(value)
    if forms or even_if_plain:
        forms.setdefault("text/plain", repr(value)[:_PLAIN_MAX])
        texts = {str(kind): _as_text(str(kind), form) for kind, form in forms.items()}
        _cloche_link.request(b"display", json.dumps(texts).encode())


def show_open_figures(*, but: object = None) -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    for number in pyplot.get_fignums() if pyplot else ():
        figure = sys.modules["matplotlib.pyplot"].figure(number)
        if figure is not but:
            show(figure)
