"""Cython's declarations for the core, derived from its annotations so that its source stays plain Python."""

import ast
from collections.abc import Iterator, Mapping

#: Any other annotation, `int` included, stands for a Python object.
C_TYPES = {"Int": "long long", "Words": "long long[::1]", "bool": "bint", "Shape": "tuple", "Strides": "tuple"}
C_TYPES |= {name: name for name in ("bytearray", "dict", "list", "set", "tuple")}
_NESTED = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp, ast.Yield, ast.YieldFrom)


def _slots(node: ast.ClassDef) -> tuple[str, ...] | None:
    found = (s.value for s in node.body if isinstance(s, ast.Assign) and ast.unparse(s.targets[0]) == "__slots__")
    return next(map(ast.literal_eval, found), None)


def _annotations(statements: list[ast.AST]) -> dict[str, ast.expr]:
    return {ast.unparse(s.target): s.annotation for s in statements if isinstance(s, ast.AnnAssign)}


def _has_c_entry(node: ast.stmt) -> bool:
    """Cython gives one to a function with no decorator, closure or starred parameter."""
    if not isinstance(node, ast.FunctionDef) or node.name.startswith("__") or node.decorator_list:
        return False
    nests = any(isinstance(inner, _NESTED) for statement in node.body for inner in ast.walk(statement))
    return not (nests or node.args.vararg or node.args.kwarg)


def _names_of_object(tree: ast.Module) -> set[str]:
    """Those of the bases that only a type checker sees."""
    assignments = (node for node in ast.walk(tree) if isinstance(node, ast.Assign))
    return {ast.unparse(node.targets[0]) for node in assignments if ast.unparse(node.value) == "object"}


def _home(module: str, node: ast.ImportFrom) -> str:
    return ".".join(filter(None, [*module.split(".")[: -node.level or 0], node.module]))


class Core:
    """The modules that are compiled together, by their full names."""

    def __init__(self, trees: Mapping[str, ast.Module]) -> None:
        self.trees = trees
        #: For each class, the extension type that it is or derives from, and the module of that.
        self.types: dict[str, tuple[str, str]] = {}
        for module, tree in trees.items():
            for node in (node for node in tree.body if isinstance(node, ast.ClassDef)):
                node.bases = [base for base in node.bases if ast.unparse(base) not in _names_of_object(tree)]
                bases = [self.types.get(ast.unparse(base)) for base in node.bases]
                if node.name in self.types:
                    raise ValueError(f"{module}: the core has another class called {node.name}; rename one")
                if _slots(node) is not None and all(bases):
                    self.types[node.name] = node.name, module
                elif bases and bases[0]:
                    self.types[node.name] = bases[0]

    def declare(self, module: str) -> str:
        """The text of a module's .pxd file."""
        self._imports = set(self._cimports(module))
        lines = []
        for node in self.trees[module].body:
            if isinstance(node, ast.ClassDef) and self.types.get(node.name) == (node.name, module):
                lines += self._class(node)
            elif _has_c_entry(node):
                lines += self._function(node)
        lines += [f"cdef {self._type(kind)} {name}" for name, kind in self._variables(module).items()]
        imports = (f"from {home} cimport {name}" for name, home in sorted(self._imports) if home != module)
        return "\n".join(["cimport cython", 'cdef extern from "native.h": pass', *imports, *lines, ""])

    def source(self, module: str, text: str) -> str:
        """A module's text for Cython, on the same lines. Its objects are reused, and Python can see its variables."""
        lines = text.splitlines()
        last_import = [node for node in self.trees[module].body if isinstance(node, ast.ImportFrom)][-1]
        lines[last_import.end_lineno - 1] += "; import cython"
        for node in self.trees[module].body:
            if isinstance(node, ast.ClassDef) and self._is_reusable(node):
                lines[node.lineno - 3 : node.lineno] = "@cython.freelist(32)", "@cython.cclass", f"class {node.name}:"
        return "\n".join([*lines, f"globals().update({', '.join(f'{n}={n}' for n in self._variables(module))})", ""])

    def _is_reusable(self, node: ast.ClassDef) -> bool:
        """Python finalises an object only once, and would take one from a free list for the same object."""
        finalises = any(getattr(member, "name", "") == "__del__" for member in node.body)
        return node.name in self.types and not (node.bases or self._is_base(node) or finalises)

    def _is_base(self, node: ast.ClassDef) -> bool:
        """Whether a class of the core derives from it."""
        classes = [other for tree in self.trees.values() for other in tree.body if isinstance(other, ast.ClassDef)]
        return any(ast.unparse(base) == node.name for other in classes for base in other.bases)

    def _variables(self, module: str) -> dict[str, ast.expr | None]:
        """The global names that become C variables, with their annotations. A module's own constants can be patched."""
        found: dict[str, ast.expr | None] = {}
        for node in self.trees[module].body:
            if isinstance(node, ast.ImportFrom) and node.module != "__future__":
                there = _annotations(self.trees.get(_home(module, node), ast.Module([], [])).body)
                found |= {alias.asname or alias.name: there.get(alias.name) for alias in node.names}
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
                kind = getattr(node, "annotation", None)
                is_patchable = name.isupper() and name[0] != "_" and self._type(kind) != "long long"
                if name.isidentifier() and not is_patchable:
                    found[name] = kind
        taken = {name for name, _ in self._cimports(module)}
        return {name: kind for name, kind in found.items() if name not in taken}

    def _cimports(self, module: str) -> Iterator[tuple[str, str]]:
        """The imported names that have declarations, each with its module."""
        for node in (node for node in self.trees[module].body if isinstance(node, ast.ImportFrom)):
            home = _home(module, node)
            for name in (alias.name for alias in node.names if not alias.asname):
                is_module = f"{home}.{name}" in self.trees or name == "native"
                is_module = is_module and not self._passes_function(module, name, f"{home}.{name}")
                if is_module or name in self._functions(home) or self.types.get(name) == (name, home):
                    yield name, home

    def _passes_function(self, module: str, name: str, imported: str) -> bool:
        """Whether `name.function` is used and not called. Cython would look for that function in the wrong module."""
        nodes = list(ast.walk(self.trees[module]))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        passed = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute) and node not in called}
        return any(f"{name}.{function}" in passed for function in self._functions(imported))

    def _functions(self, module: str) -> set[str]:
        return {f.name for f in self.trees[module].body if _has_c_entry(f)} if module in self.trees else set()

    def _type(self, annotation: ast.expr | None) -> str:
        match annotation:
            case ast.BinOp(left=left, right=ast.Constant(value=None)):
                inner = self._type(left)
                return "object" if inner in ("long long", "bint") else inner
            case ast.Subscript(value=value):
                return self._type(value)
            case ast.Name(id=name) if name in self.types:
                self._imports.add(self.types[name])
                return self.types[name][0]
            case ast.Name(id=name):
                return C_TYPES.get(name, "object")
        return "object"

    def _class(self, node: ast.ClassDef) -> Iterator[str]:
        bases, fields = "".join(f"({self._type(base)})" for base in node.bases), _annotations(node.body)
        if not (node.bases or self._is_base(node)):
            yield "@cython.final"
        yield f"cdef class {node.name}{bases}:"
        yield "    pass"
        for name in _slots(node):
            yield f"    cdef {'' if name == '__weakref__' else 'public '}{self._type(fields.get(name))} {name}"
        for method in filter(_has_c_entry, node.body):
            yield from (f"    {line}" for line in self._function(method))

    def _function(self, node: ast.FunctionDef) -> Iterator[str]:
        local = {name: self._type(kind) for name, kind in _annotations(list(ast.walk(node))).items()}
        if typed := [f"{name}={kind}" for name, kind in local.items() if kind != "object" and name.isidentifier()]:
            yield f"@cython.locals({', '.join(typed).replace('long long', 'cython.longlong')})"
        positional = [*node.args.posonlyargs, *node.args.args]
        defaults = [None] * (len(positional) - len(node.args.defaults)) + node.args.defaults + node.args.kw_defaults
        parameters = [
            f"{self._type(arg.annotation)} {arg.arg}".removeprefix("object ") + "=*" * (default is not None)
            for arg, default in zip([*positional, *node.args.kwonlyargs], defaults, strict=True)
        ]
        yield f"cpdef {self._type(node.returns)} {node.name}({', '.join(parameters)})"
