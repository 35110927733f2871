"""Finding what a function's behaviour depends on: its code, and the plain values that it reads."""

import dataclasses
import enum
import importlib.util
import inspect
import re
import sys
import sysconfig
from collections import deque
from collections.abc import Sequence
from functools import partial
from os import environ
from pathlib import Path, PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any

from nbeval.calls.secrets import HIDDEN, has_key_shape, is_secret
from nbeval.records.values import digest
from nbeval.runner import bytecode
from nbeval.runner.contents import data_digest, path_digest

_SCALARS = (str, bytes, int, float, complex, bool, type(None))
_VALUE_MODULES = {"datetime", "decimal", "fractions", "uuid"}
_NAMESPACES = {"SimpleNamespace", "Namespace", "Template"}
_STDLIB = sysconfig.get_path("stdlib")
_MAX_DEPTH = 40
_MAX_NAMED_KEYS = 40
_MAX_TEXTS = 5000

_WRAPPED = ("__wrapped__", "func", "fn", "function", "root_render_func")  # The last is Jinja's.
_PER_PROCESS = re.compile(r"(?i)^_|(^|_)(u?u?id|pid|port|at|time|timestamp|count)$")
_SETTING = re.compile(
    r"(?i)prompt|instruction|template|model|temperature|top_[pk]|max_\w*tokens|settings"
    r"|^_?(system|messages|steps|first|middle|last|bound|kwargs|llm|content)$"
)
_FILE_NAME = re.compile(r"[^\n\0]+\.[a-z]\w{0,7}(?<!\.log)")


class Reads:
    """Walks from a function to all that it reaches, giving each a label and a hash."""

    def __init__(self, function: Any) -> None:
        self.parts: dict[str, str] = {}
        self.shown: dict[str, str] = {}
        self.sources: dict[str, str] = {}
        self.secrets: list[str] = []
        self.counters: set[str] = set()  # Labels that may be counters, logs or caches.
        self.texts: dict[str, None] = {}  # Each short text in the code and its values.
        self._seen: dict[int, Any] = {}
        self._waiting: deque[tuple[str, FunctionType]] = deque()
        self._usages: list[bytecode.Usage] = []
        self._written: set[str] = set()  # Files that the code writes to differ after every call.
        root = function
        while isinstance(root, partial):
            root = root.func
        self._package = str(getattr(inspect.unwrap(root), "__module__", "")).partition(".")[0]
        if isinstance(function, FunctionType):
            self._seen[id(function)] = function
            self._waiting.append(("code", function))
        else:
            self._note("judge" if getattr(type(function), "is_judge", 0) else "task", function)
        while self._waiting:
            self._function(*self._waiting.popleft())
        self._drop_logs()
        self._named_outside()

    def _function(self, label: str, function: FunctionType) -> None:
        code, scope = function.__code__, function.__globals__
        is_own = self._is_own(scope.get("__name__"), code.co_filename)
        label = self._put(label, bytecode.code_digest(code) if is_own else digest(code.co_qualname))
        if is_own and (source := bytecode.source_digest(code)):
            self.sources[label] = source
        usage = bytecode.usage_of(code) if is_own else bytecode.Usage()
        values = {name: scope[name] for name in usage.variables if name in scope}
        values |= bytecode.closure(function) | (bytecode.defaults(function) if is_own else {})
        values |= {
            n: v
            for n, v in vars(function).items()
            if n == "__wrapped__" or (is_own and n[0] != "_")
        }
        self._usages.append(usage)
        self.texts |= dict.fromkeys(usage.texts)
        self._written |= {text for text, uses in usage.texts.items() if "write" in uses}
        for name in usage.imports:
            self._imported(name, scope.get("__package__"))
        for name, value in values.items():
            uses = usage.variables.get(name, {"read"})
            keys = [use[1] for use in uses if isinstance(use, tuple)]
            if "write" in uses and isinstance(value, str | PurePath):
                self._written.add(str(value))
            if len(keys) == len(uses) and type(value) is dict:
                for key in sorted(keys):  # The rest of a shared config is somebody else's.
                    self._note(f"{name}[{key!r}]", value.get(key), 1)
            elif uses != {"log"}:
                self._read(name, value, usage.names)

    def _drop_logs(self) -> None:
        """Forget the attributes that the code only ever appends to."""
        uses = [pair for usage in self._usages for pair in usage.attributes.items()]
        logs = {name for name, _ in uses} - {name for name, how in uses if how != {"log"}}
        for label in [f"{owner}.{name}" for owner in ("task", "self") for name in logs]:
            self.parts.pop(label, None)

    def _named_outside(self) -> None:
        """The environment variables and files that are named anywhere in the code or its values."""
        reads_environment = any(usage.reads_environment for usage in self._usages)
        reads_files = any(usage.reads_files for usage in self._usages)
        for text in list(self.texts):
            if has_key_shape(text):
                self.secrets.append(text)
            elif reads_environment and re.fullmatch(r"[A-Z][A-Z\d_]+", text):
                self._note(f"${text}", environ.get(text))
            elif reads_files and _FILE_NAME.fullmatch(text) and text not in self._written:
                self._put(f"file {PurePath(text).name}", path_digest(Path(text)) or "")

    def _read(self, label: str, value: Any, names: Sequence[str], depth: int = 0) -> None:
        if not isinstance(value, ModuleType):
            self._note(label, value)
        elif depth < 4 and self._is_own(value.__name__, vars(value).get("__file__")):
            for name in (name for name in names if name in vars(value)):
                self._read(f"{label}.{name}", vars(value)[name], names, depth + 1)

    def _imported(self, name: str, package: str | None) -> None:
        """A module imported inside the function may not be loaded yet, so its file stands in."""
        for full_name in (name, f"{package}.{name}") if package else (name,):
            top, *inner = full_name.split(".")
            spec = None if top == "__main__" or not top else _find_spec(top)
            if spec and self._is_own(top, spec.origin) and spec.origin:
                stem = Path(spec.origin).parent.joinpath(*inner)
                files = (
                    (stem.with_suffix(".py"), stem / "__init__.py")
                    if inner
                    else (Path(spec.origin),)
                )
                self._put(f"module {name}", digest(str([path_digest(file) for file in files])))

    def _note(self, label: str, value: Any, depth: int = 0) -> None:
        """Record a value. Settings in a small dict or an object are named one by one."""
        fields = None if depth > 2 else self._fields(value)
        if fields is not None and len(fields) <= _MAX_NAMED_KEYS:
            is_dict = isinstance(value, dict)
            label = self._put(
                label, digest(f"{type(value).__name__} {list(fields) if is_dict else ''}")
            )
            for name, item in fields.items():
                self._note(f"{label}[{name!r}]" if is_dict else f"{label}.{name}", item, depth + 1)
        elif isinstance(value, MethodType):
            self._note(label, value.__func__, depth)
            self._note("self" if label == "task" else f"{label}.self", value.__self__, depth)
        elif isinstance(value, partial):
            self._note(label, (value.func, value.args), depth)
            for name, item in value.keywords.items():
                self._note(name, item, depth)
        else:
            text = self._describe(value, label, 0, frozenset())
            label = self._put(label, digest(text))
            is_model = type(value) is str and "model" in label.lower() and len(value) <= 80
            if isinstance(value, int | float) or (is_model and text != HIDDEN):
                self.shown[label] = str(value)
        is_empty = isinstance(value, list | dict | set | deque) and not value
        if is_empty or isinstance(value, int | float):
            self.counters.add(label)

    def _describe(self, value: Any, name: str, depth: int, above: frozenset[int]) -> str:
        """Text that is the same for equal values, in any process."""
        if isinstance(value, enum.Enum):
            return f"{value.name} {self._describe(value.value, name, depth + 1, above)}"
        if isinstance(value, str) and (is_secret(name, value) or has_key_shape(value)):
            self.secrets.append(value)
            return HIDDEN  # So a rotated key is no change of task.
        if isinstance(value, str) and len(value) < 250 and len(self.texts) < _MAX_TEXTS:
            self.texts[value] = None
        kind = type(value)
        if isinstance(value, _SCALARS) or kind.__module__ in _VALUE_MODULES:
            return repr(value)
        if depth > _MAX_DEPTH or id(value) in above:
            return "..."
        if isinstance(value, PurePath):
            return (_is_read(value, self._written) and path_digest(Path(value))) or value.name
        if isinstance(value, FunctionType | type):
            return self._visit(value)
        if (items := self._items(value)) is None:
            return data_digest(value) or getattr(kind, "__qualname__", "")
        inner = above | {id(value)}
        texts = [f"{k}={self._describe(v, k or name, depth + 1, inner)}" for k, v in items]
        ordered = sorted(texts) if isinstance(value, set | frozenset) else texts
        return digest(f"{kind.__name__} {ordered}")

    def _items(self, value: Any) -> list[tuple[str, Any]] | None:
        fields = self._fields(value)
        if isinstance(value, list | tuple | set | frozenset | deque | range):
            return [("", item) for item in list(value)]
        if isinstance(value, dict) or type(value).__name__ == "mappingproxy":
            keyed = list(value.items())
            return [(k, v) if isinstance(k, str) else ("", (k, v)) for k, v in keyed]
        if isinstance(value, MethodType):
            return [("", value.__func__), ("", value.__self__)]
        if isinstance(value, partial):
            return [("", value.func), ("", value.args), *value.keywords.items()]
        if isinstance(value, re.Pattern):
            return [("", value.pattern), ("", value.flags)]
        if inspect.isbuiltin(value) or inspect.ismethoddescriptor(value):
            owner = getattr(value, "__self__", None)  # As in `TEMPLATE.format` or `ANSWERS.get`.
            return [("", getattr(value, "__name__", "")), ("", owner)]
        return None if fields is None else list(fields.items())

    def _fields(self, value: Any) -> dict[str, Any] | None:
        """The settings that a dict or an object holds; None for anything else."""
        kind = type(value)
        if isinstance(value, dict | list | tuple) and self._is_own_class(kind):
            self._visit(kind)
        if isinstance(value, dict):
            return dict(value) if all(isinstance(key, str) for key in list(value)) else None
        if kind.__module__.startswith("nbeval.") and hasattr(value, "identity"):
            # A prompt or a judge says for itself what its answers depend on.
            self.secrets += filter(None, [value.model.api_key])
            return dict(value.identity())
        plain = (*_SCALARS, list, tuple, set, frozenset, deque, enum.Enum, PurePath, partial)
        if isinstance(value, (*plain, FunctionType, MethodType, ModuleType, type)):
            return None
        try:
            held = dict(object.__getattribute__(value, "__dict__"))
        except AttributeError:
            slots = [n for base in kind.__mro__ for n in vars(base).get("__slots__", ())]
            held = {n: getattr(value, n, None) for n in slots if not n.startswith("__")}
        if self._is_own_class(kind):
            self._visit(kind)
            return held
        if kind.__name__ in _NAMESPACES and kind.__module__ in sys.stdlib_module_names:
            return held
        if kind.__module__.startswith("nbeval.") and dataclasses.is_dataclass(value):
            return {f.name: held.get(f.name) for f in dataclasses.fields(value)}
        self.secrets += [item for name, item in held.items() if is_secret(name, item)]
        is_stdlib = kind.__module__.partition(".")[0] in sys.stdlib_module_names
        kept = {
            name: item
            for name, item in held.items()
            if name in _WRAPPED or (not is_stdlib and _is_setting(name, item))
        }
        return kept or None

    def _visit(self, value: FunctionType | type) -> str:
        """Queue a function, or a class's methods and constants. Gives its name."""
        name = value.__qualname__.rpartition("<locals>.")[2]
        if id(value) in self._seen:
            return name
        self._seen[id(value)] = value
        if isinstance(value, FunctionType):
            self._waiting.append((f"code of {name}", value))
            return name
        for base in filter(self._is_own_class, value.__mro__):
            for attribute, member in list(vars(base).items()):
                member = getattr(member, "fget", None) if isinstance(member, property) else member
                member = (
                    member.__func__ if isinstance(member, staticmethod | classmethod) else member
                )
                if isinstance(member, FunctionType):
                    self._visit(member)
                elif not attribute.startswith(("__", "_abc")) and not inspect.isdatadescriptor(
                    member
                ):
                    self._note(f"{name}.{attribute}", member)
            # A schema's descriptions and field names are part of the prompt.
            schema = {n: repr(f) for n, f in vars(base).get("__pydantic_fields__", {}).items()}
            self._put(f"class {name}", digest(re.sub(r" at 0x\w+", "", f"{base.__doc__} {schema}")))
        return name

    def _put(self, label: str, value: str) -> str:
        """Record a part. Two different values with one name are both kept."""
        unique, number = label, 1
        while self.parts.setdefault(unique, value) != value:
            number += 1
            unique = f"{label} ({number})"
        return unique

    def _is_own_class(self, kind: type) -> bool:
        module = sys.modules.get(kind.__module__)
        return self._is_own(kind.__module__, vars(module).get("__file__") if module else None)

    def _is_own(self, module: str | None, file: str | None) -> bool:
        """Whether code is the user's to edit, and not a library's."""
        top = (module or "").partition(".")[0]
        if top == "nbeval":
            return module == "nbeval.demo.assistant"
        if top == "__main__" or file == "<template>":
            return True
        in_stdlib = file is None or file.startswith((_STDLIB, "<frozen", "built-in", "frozen"))
        if in_stdlib and top in sys.stdlib_module_names:
            return False
        return top == self._package or "-packages" not in (file or "")


def _is_read(path: PurePath, written: set[str]) -> bool:
    return str(path) not in written and path.suffix != ".log"


def _is_setting(name: str, value: object) -> bool:
    """Whether an attribute of a library's object (an agent, a chain) is more than its plumbing."""
    values = value if type(value) is tuple else (value,)
    is_plain = all(type(v) in _SCALARS or type(v).__name__ == "ndarray" for v in values)
    return bool(_SETTING.search(name) or (is_plain and not _PER_PROCESS.search(name)))


def _find_spec(name: str) -> Any:
    try:
        return importlib.util.find_spec(name)
    except ValueError:  # A module made by hand has no spec.
        return None
