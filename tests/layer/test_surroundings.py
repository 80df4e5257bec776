"""Whatever changes between two calls, the layer follows TorchLayer; where nothing can, it replays.

Each case is the source of a module. Its circuit turns a qubit by `value()`, or by `angle(x, w)`.
"""

import sys
from textwrap import dedent
from types import ModuleType

import pennylane as qml
import pytest
import torch

import hqnn

IMPORTS = """
import abc, argparse, array, builtins, collections, contextvars, copy, ctypes, dataclasses, datetime, decimal
import enum, functools, io, itertools, json, logging, math, operator, os, pathlib, queue, random, sys
import threading, time, types, typing, weakref
import numpy as np, pennylane as qml, pandas as pd, scipy.linalg, scipy.sparse, torch
from omegaconf import OmegaConf
from pennylane import numpy as pnp

class Box:
    pass

def angle(x, w):
    return value() * x[..., 0]

def circuit(inputs, w):
    qml.RX(w[0], 0)
    qml.RY(angle(inputs, w), 0)
    return [qml.expval(qml.Z(0)), qml.expval(qml.X(0))]
"""


def reading(setup, expression, change=""):
    return f"{dedent(setup)}\ndef value():\n    return {expression}\n", dedent(change)


def defining(source, change=""):
    return dedent(source), dedent(change)


CONFIG = "c = OmegaConf.create({'a': 1.0, 'b': {'c': [1.0]}, 'd': '${a}', 'e': '${oc.env:HQNN_SCALE,1}'})"
PLAIN_CONFIG = "c = OmegaConf.create({'a': 1.0, 'b': {'c': [1.0]}})"
OBJECT = "o = Box(); o.a = 1.0"
CLASS = "class A:\n    a = 1.0\nclass B(A):\n    pass\no = B()"
MODULE = "m = sys.modules['hqnn_settings']; m.a = 1.0"
ARRAY, TENSOR = "a = np.ones(2)", "t = torch.ones(2)"
DATACLASS = "@dataclasses.dataclass\nclass D:\n    a: float = 1.0\nd = D()"
FILE = "path = folder / 'a.txt'; path.write_text('1'); name = str(path)"

CHANGES = {
    "global": reading("a = 1.0", "a", "a = 2.0"),
    "shadowed builtin": reading("", "abs(-1.0)", "abs = lambda a: 2.0"),
    "sign of zero": reading("a = 0.0", "math.copysign(1, a)", "a = -0.0"),
    "globals()": reading("a = 1.0", "globals()['a' * 1]", "a = 2.0"),
    "eval": reading("a = 1.0", "eval('a + 0')", "a = 2.0"),
    "function's globals": reading("a = 1.0", "angle.__globals__['a']", "a = 2.0"),
    "closure": defining("value = (lambda a: lambda: a)(1.0)", "value.__closure__[0].cell_contents = 2.0"),
    "default": defining("def value(a=1.0): return a", "value.__defaults__ = (2.0,)"),
    "mutable default": defining("def value(a=[1.0]): return a[0]", "value.__defaults__[0][0] = 2.0"),
    "keyword default": defining("def value(*, a=1.0): return a", "value.__kwdefaults__['a'] = 2.0"),
    "code": reading("", "1.0", "value.__code__ = (lambda: 2.0).__code__"),
    "helper redefined": reading("", "1.0", "def value(): return 2.0"),
    "function attribute": reading("angle.a = 1.0", "angle.a", "angle.a = 2.0"),
    "new function attribute": reading("", "getattr(angle, 'a', 1.0)", "angle.a = 2.0"),
    "partial": defining("value = functools.partial(lambda a: a, a=1.0)", "value.keywords['a'] = 2.0"),
    "decorated": defining(
        "a = 1.0\nvalue = (lambda f: functools.wraps(f)(lambda *b: f(*b)))(lambda: a)", "a = 2.0"
    ),
    "singledispatch": reading("f = functools.singledispatch(abs)", "f(1)", "f.register(int, lambda a: 2.0)"),
    "config": reading(CONFIG, "c.a", "c.a = 2.0"),
    "config's list": reading(CONFIG, "c.b.c[0]", "c.b.c[0] = 2.0"),
    "config's section": reading(CONFIG, "c.b.c[0]", "c.b = {'c': [2.0]}"),
    "config by key": reading(PLAIN_CONFIG, "c['a']", "c.merge_with({'a': 2.0})"),
    "config's get": reading(PLAIN_CONFIG, "c.get('z', 1.0)", "c.z = 2.0"),
    "config's interpolation": reading(CONFIG, "c.d", "c.a = 2.0"),
    "config turned interpolation": reading(CONFIG, "float(c.a)", "c.a = '${oc.env:HQNN_UNSET,2}'"),
    "config's resolver": reading(CONFIG, "float(c['e'])", "os.environ['HQNN_SCALE'] = '2'"),
    "attribute": reading(OBJECT, "o.a", "o.a = 2.0"),
    "computed attribute": reading(OBJECT, "getattr(o, chr(97))", "o.a = 2.0"),
    "attribute added": reading(OBJECT, "1.0 + hasattr(o, 'b')", "o.b = 0"),
    "attribute of an argument": reading(OBJECT, "(lambda b: b.a)(o)", "o.a = 2.0"),
    "attribute of either": reading(OBJECT + "; p = Box()", "(o if o.a else p).a", "o.a = 2.0"),
    "attrgetter": reading(OBJECT, "operator.attrgetter('a')(o)", "o.a = 2.0"),
    "vars": reading(OBJECT, "sum(vars(o).values())", "o.b = 2.0"),
    "__dict__ replaced": reading(OBJECT, "o.a", "o.__dict__ = {'a': 2.0}"),
    "class attribute": reading(CLASS, "o.a", "A.a = 2.0"),
    "class attribute by class": reading(CLASS, "B.a", "A.a = 2.0"),
    "shadowed by subclass": reading(CLASS, "o.a", "B.a = 2.0"),
    "shadowed by instance": reading(CLASS, "o.a", "o.a = 2.0"),
    "class swapped": reading(CLASS, "o.a", "o.__class__ = type('C', (), {'a': 2.0})"),
    "bases swapped": reading(CLASS, "o.a", "B.__bases__ = (type('C', (A,), {'a': 2.0}),)"),
    "type()": reading(CLASS, "type(o).a", "A.a = 2.0"),
    "slot": reading("class S: __slots__ = ('a',)\no = S(); o.a = 1.0", "o.a", "o.a = 2.0"),
    "slot in a list": reading("class S: __slots__ = ('a',)\no = [S()]; o[0].a = 1", "o[0].a", "o[0].a = 2"),
    "property": reading(OBJECT + "; Box.b = property(lambda self: self.a)", "o.b", "o.a = 2.0"),
    "descriptor": reading(
        "a = 1.0\nclass D:\n    def __get__(*_): return a\nBox.b = D(); o = Box()", "o.b", "a = 2.0"
    ),
    "__getattr__": reading("a = 1.0; Box.__getattr__ = lambda *_: a; o = Box()", "o.b", "a = 2.0"),
    "__float__": reading(OBJECT + "; Box.__float__ = lambda self: self.a", "float(o)", "o.a = 2.0"),
    "__getitem__": reading(OBJECT + "; Box.__getitem__ = lambda self, _: self.a", "o[0]", "o.a = 2.0"),
    "callable object": defining(OBJECT + "; Box.__call__ = lambda self: self.a; value = o", "o.a = 2.0"),
    "bound method": defining(OBJECT + "; Box.f = lambda self: self.a; value = o.f", "o.a = 2.0"),
    "method replaced": reading(OBJECT + "; Box.f = lambda self: 1.0", "o.f()", "Box.f = lambda self: 2.0"),
    "self in a comprehension": reading(
        OBJECT + "; Box.f = lambda self: sum(self.a for _ in range(1))", "o.f()", "o.a = 2.0"
    ),
    "super": reading(
        "class A:\n    def f(self): return self.a\nclass B(A):\n    def f(self): return super().f()\n"
        "o = B(); o.a = 1.0",
        "o.f()",
        "o.a = 2.0",
    ),
    "classmethod": reading(CLASS + "; A.f = classmethod(lambda cls: cls.a)", "o.f()", "B.a = 2.0"),
    "constructor": reading("a = 1.0\nclass A:\n    def __init__(self): self.b = a", "A().b", "a = 2.0"),
    "metaclass": reading("class M(type): a = 1.0\nclass A(metaclass=M): pass", "A.a", "M.a = 2.0"),
    "class statement": defining("a = 1.0\ndef value():\n    class A: b = a\n    return A.b", "a = 2.0"),
    "dataclass": reading(DATACLASS, "[d][0].a", "d.a = 2.0"),
    "asdict": reading(DATACLASS, "dataclasses.asdict(d)['a']", "d.a = 2.0"),
    "namedtuple": reading("n = collections.namedtuple('N', 'a')([1.0])", "n.a[0]", "n.a[0] = 2.0"),
    "enum": reading("E = enum.Enum('E', {'A': [1.0]})", "E.A.value[0]", "E.A.value[0] = 2.0"),
    "namespace": reading("o = [argparse.Namespace(a=1.0)]", "o[0].a", "o[0].a = 2.0"),
    "module attribute": reading(MODULE, "m.a", "m.a = 2.0"),
    "module by getattr": reading(MODULE, "getattr(m, chr(97))", "m.a = 2.0"),
    "module's __getattr__": reading(MODULE + "; m.__getattr__ = lambda _: m.a", "m.b", "m.a = 2.0"),
    "library attribute": reading("patch(np, 'scale', 1.0)", "np.scale", "np.scale = 2.0"),
    "library function": reading("", "math.cos(0)", "patch(math, 'cos', lambda _: 2.0)"),
    "sys.modules": reading(MODULE, "sys.modules['hqnn_settings'].a", "m.a = 2.0"),
    "import": defining(MODULE + "\ndef value():\n    import hqnn_settings as s\n    return s.a", "m.a = 2.0"),
    "from import": defining(
        MODULE + "\ndef value():\n    from hqnn_settings import a\n    return a", "m.a = 2"
    ),
    "__import__": reading(MODULE, "__import__('hqnn_settings').a", "m.a = 2.0"),
    "nested containers": reading(
        "d = {'a': [({'b': 1.0},)]}", "d['a'][0][0]['b']", "d['a'][0][0]['b'] = 2.0"
    ),
    "list grown": reading("a = [1.0]", "sum(a)", "a.append(1.0)"),
    "item moved": reading("a, b = [1.0], []", "len(a) + 2 * len(b)", "b.append(a.pop())"),
    "set": reading("a = {1.0}", "max(a)", "a.add(2.0)"),
    "deque": reading("a = collections.deque([1.0, 2.0])", "a[0]", "a.rotate()"),
    "order of keys": reading("a = collections.OrderedDict({1: 0, 2: 0})", "list(a)[0]", "a.move_to_end(1)"),
    "defaultdict": reading("a = collections.defaultdict(float, b=1.0)", "a['b']", "a['b'] = 2.0"),
    "ChainMap": reading("d = {}; a = collections.ChainMap(d, {'b': 1.0})", "a['b']", "d['b'] = 2.0"),
    "mapping proxy": reading("d = {'b': 1.0}; a = types.MappingProxyType(d)", "a['b']", "d['b'] = 2.0"),
    "dict's view": reading("d = {'b': 1.0}; a = d.values()", "sum(a)", "d['b'] = 2.0"),
    "dict's method": reading("d = {'b': 1.0}; get = d.get", "get('b')", "d['b'] = 2.0"),
    "dict with attributes": reading("class D(dict): __getattr__ = dict.get\nd = D(a=1)", "d.a", "d['a'] = 2"),
    "array": reading(ARRAY, "float(a[0])", "a[0] = 2.0"),
    "array's base": reading(ARRAY + "; b = a[1:]", "float(b[0])", "a *= 2"),
    "array's shape": reading(ARRAY, "len(a)", "a.resize((1, 2), refcheck=False)"),
    "array of objects": reading("a = np.array([{'b': 1.0}])", "a[0]['b']", "a[0]['b'] = 2.0"),
    "record": reading("a = np.ones(1, [('b', float)]); r = a[0]", "float(r['b'])", "a['b'] = 2.0"),
    "large array": reading("a = np.ones(10**6)", "float(a[-1])", "a[-1] = 2.0"),
    "PennyLane's array": reading("a = pnp.ones(2)", "float(a[0])", "a[0] = 2.0"),
    "sparse matrix": reading("a = scipy.sparse.eye(2).tocsr()", "float(a[0, 0])", "a.data[0] = 2.0"),
    "data frame": reading("a = pd.DataFrame({'b': [1.0]})", "float(a.b[0])", "a.loc[0, 'b'] = 2.0"),
    "tensor": reading(TENSOR, "t[0]", "t.mul_(2)"),
    "tensor's data": reading(TENSOR, "t[0]", "t.data[0] = 2.0"),
    "tensor's data replaced": reading(TENSOR, "t.sum()", "t.data = torch.ones(3)"),
    "tensor's shape": reading(TENSOR, "t.shape[0]", "t.resize_(3)"),
    "tensor through NumPy": reading(TENSOR, "t[0].item()", "t.numpy()[0] = 2.0"),
    "tensor's attribute": reading(TENSOR + "; t.a = 1.0", "t.a", "t.a = 2.0"),
    "tensor's grad": reading(TENSOR + "; t.grad = torch.ones(2)", "t.grad[0]", "t.grad = 2 * t"),
    "buffer": reading(
        "m = torch.nn.BatchNorm1d(1)", "m.running_var[0]", "m.running_var = torch.tensor([2.])"
    ),
    "training flag": reading("m = torch.nn.Identity()", "1.0 + m.training", "m.eval()"),
    "dropout": reading("m = torch.nn.Dropout(1.0)", "1 + m(torch.ones(()))", "m.eval()"),
    "module's hook": reading(
        "m = torch.nn.Tanh()", "m(torch.ones(()))", "m.register_forward_hook(lambda _, i, o: 2 * o)"
    ),
    "frozen module": reading(
        "m = torch.nn.PReLU().requires_grad_(False)", "m(-torch.ones(()))", "m.weight.data.fill_(2.0)"
    ),
    "default dtype": reading(
        "", "(torch.ones(()) + 1e-9 - 1) * 1e9", "torch.set_default_dtype(torch.float64)"
    ),
    "grad mode": reading("", "1.0 + torch.is_grad_enabled()", "torch.set_grad_enabled(False)"),
    "operator": defining(
        "o = qml.RY(1.0, 0)\ndef angle(x, w):\n    qml.apply(o)\n    return x[..., 0]", "o.data = (2.0,)"
    ),
    "own operator": defining(
        """
        a = 1.0
        class Turn(qml.operation.Operation):
            def compute_decomposition(wires):
                return [qml.RY(a, wires)]
            compute_decomposition = staticmethod(compute_decomposition)
        def angle(x, w):
            Turn(wires=0)
            return x[..., 0]
        """,
        "a = 2.0",
    ),
    "under qml.adjoint": defining(
        "a = 1.0; f = qml.adjoint(lambda: qml.RY(a, 0))\ndef angle(x, w):\n    f()\n    return x[..., 0]",
        "a = 2",
    ),
    "transform": defining(
        """
        a = 1.0; value = lambda: 1.0
        @qml.transform
        def turned(tape):
            return [tape.copy(operations=[*tape.operations, qml.RY(a, 0)])], lambda results: results[0]
        wrap = turned
        """,
        "a = 2.0",
    ),
    "QNode's function": reading("", "1.0", "qnode.func = lambda inputs, w: circuit(2 * inputs, w)"),
    "QNode's device": reading("", "1.0", "qnode.device = qml.noise.insert(qnode.device, qml.RX, 0.5)"),
    "QNode's pipeline": reading(
        "", "1.0", "qnode.compile_pipeline.add_transform(qml.noise.insert, qml.RX, 0.5)"
    ),
    "environment": reading("", "float(os.environ.get('HQNN_SCALE', 1))", "os.environ['HQNN_SCALE'] = '2'"),
    "environment by alias": reading(
        "g = os.getenv", "float(g('HQNN_SCALE', 1))", "os.environ['HQNN_SCALE'] = '2'"
    ),
    "file": reading(FILE, "float(path.read_text())", "path.write_text('2')"),
    "file by NumPy": reading(FILE, "float(np.loadtxt(name))", "path.write_text('2')"),
    "file by qml.math": reading(FILE, "float(qml.math.loadtxt(name))", "path.write_text('2')"),
    "file by torch": reading(FILE + "; torch.save(1.0, name)", "torch.load(name)", "torch.save(2.0, name)"),
    "file's presence": reading(FILE, "1.0 + os.path.exists(name)", "path.unlink()"),
    "clock": reading("from time import monotonic as f; end = f() + 1e9", "1 + (f() > end)", "end = 0"),
    "stream": reading("s = io.StringIO('1')", "float(s.getvalue())", "s.write('2')"),
    "lru_cache": reading("a = 1.0; f = functools.cache(lambda: a); f(); a = 2.0", "f()", "f.cache_clear()"),
    "cached_property": reading(
        "class A:\n    a = 1.0\n    @functools.cached_property\n    def b(self): return self.a\no = A()",
        "o.b",
        "o.a = 2.0; del o.b",
    ),
    "bytearray": reading("a = bytearray([1])", "a[0]", "a[0] = 2"),
    "array.array": reading("a = array.array('d', [1])", "a[0]", "a[0] = 2"),
    "ctypes": reading("a = ctypes.c_double(1)", "a.value", "a.value = 2"),
    "thread-local": reading("o = threading.local(); o.a = 1.0", "o.a", "o.a = 2.0"),
    "context variable": reading("v = contextvars.ContextVar('v', default=1.0)", "v.get()", "v.set(2.0)"),
    "weak reference": reading(OBJECT + "; r = weakref.ref(o)", "r().a", "o.a = 2.0"),
    "weak proxy": reading(OBJECT + "; r = weakref.proxy(o)", "r.a", "o.a = 2.0"),
    "queue": reading("q = queue.SimpleQueue()", "1 + q.qsize()", "q.put(0)"),
    "logger's level": reading("log = logging.Logger('', 1)", "log.getEffectiveLevel()", "log.setLevel(2)"),
    "ufunc of a function": reading("a = 1.0; f = np.frompyfunc(lambda _: a, 1, 1)", "f(0)", "a = 2.0"),
    "vectorize": reading("a = 1.0; f = np.vectorize(lambda _: a)", "float(f(0))", "a = 2.0"),
}

# These give another angle for each call, and the same ones whenever the module is run anew.
SEQUENCES = {
    "counter": "n = 0\ndef value():\n    global n\n    n += 1\n    return n",
    "counting attribute": OBJECT + "\ndef value():\n    o.a += 1\n    return o.a",
    "counting tensor": TENSOR + "\ndef value(): return t.add_(1)[0].item()",
    "iterator": "i = itertools.count()\ndef value(): return next(i)",
    "iterator's method": "value = iter(range(99)).__next__",
    "generator": "g = (i for i in range(99))\ndef value(): return g.send(None)",
    "popped list": "a = list(range(99))\nvalue = a.pop",
    "previous inputs": "a = [1.0]\ndef angle(x, w):\n    b, a[0] = a[0], x[..., 0]\n    return b + x[..., 0]",
    "random": "random.seed(0)\ndef value(): return random.random()",
    "random.Random": "value = random.Random(0).random",
    "NumPy's global generator": "np.random.seed(0)\ndef value(): return np.random.rand()",
    "PennyLane's generator": "pnp.random.seed(0)\ndef value(): return float(pnp.random.rand())",
    "NumPy's generator": "g = np.random.default_rng(0)\ndef value(): return g.random()",
    "torch's global generator": "def value(): return torch.rand(())",
    "torch's generator": "g = torch.Generator()\ndef value(): return torch.rand((), generator=g)",
    "dropout": "def angle(x, w): return torch.nn.functional.dropout(x, 0.5).sum(-1)",
    "patched clock": "patch(time, 'time', itertools.count().__next__)\ndef value(): return time.time()",
}

ORDINARY = {
    "numbers": reading("a, b = 2, np.float32(0.5)", "a * b * np.pi * math.e * torch.pi / pnp.pi"),
    "NumPy": reading(ARRAY, "float(np.linalg.norm(np.sin(a) @ np.eye(2)) + np.add.reduce(np.arange(2)))"),
    "PennyLane's NumPy": reading("a = pnp.ones(2, requires_grad=False)", "float(pnp.sum(pnp.sqrt(a)))"),
    "SciPy": reading("", "float(scipy.linalg.hadamard(2)[0, 0])"),
    "builtins": reading("", "sum(i for i, _ in enumerate(zip(range(2), itertools.combinations('abc', 2))))"),
    "torch": defining(
        "def angle(x, w): return torch.nn.functional.softplus(torch.tanh(x) + torch.linalg.norm(w))[..., 0]"
    ),
    "qml.math": defining("def angle(x, w): return qml.math.sin(qml.math.stack([x[..., 0]] * 2))[0]"),
    "constant tensor": reading(TENSOR, "t[0] * torch.tensor(2.0, dtype=torch.float32)"),
    "shape of a large array": reading("a = np.ones((10**6, 2))", "a.shape[1]"),
    "config": reading(CONFIG, "c.a * c.b.c[0]"),
    "dataclass": reading(DATACLASS.replace("dataclass\n", "dataclass(frozen=True)\n"), "(lambda e: e.a)(d)"),
    "namedtuple": reading("class N(typing.NamedTuple): a: float\nn = N(1.0)", "n.a"),
    "enum": reading("E = enum.Enum('E', 'A B'); e = E.A", "1.0 if e is E.A else e.value"),
    "namespace": reading("o = argparse.Namespace(a=1.0, path=folder)", "o.a"),
    "device's wires": reading("dev = qml.device('default.qubit', wires=2)", "len(dev.wires)"),
    "import": defining("def value():\n    import numpy as n\n    from math import pi\n    return n.cos(pi)"),
    "check": defining("def value():\n    if not isinstance(1, int): raise ValueError(f'{1}')\n    return 1"),
    "model's methods": defining(
        """
        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.n, self.log, self.head = 2, logging.getLogger(), torch.nn.Linear(1, 1)
                self.register_buffer("scale", torch.ones(()))
            def turn(self, wire):
                qml.RY(self.scale, wire)
            def angle(self, x, w):
                [self.turn(wire) for wire in range(self.n)]
                return x[..., 0]
        angle = Model().angle
        """
    ),
    "gates by name": defining(
        "def angle(x, w):\n    getattr(qml, 'R' + 'X')(w[1], 0)\n    return w[1]+x[..., 0]"
    ),
    "gates in a table": defining(
        "d = {'x': qml.RX, 'c': qml.ctrl(qml.RY, 1), 'a': qml.adjoint(qml.RZ)}\n"
        "def angle(x, w):\n    [gate(w[1], 0) for gate in d.values()]\n    return x[..., 0]"
    ),
    "templates": defining(
        """
        def angle(x, w):
            qml.RandomLayers(w[None], [0, 1], seed=3)
            qml.adjoint(qml.AngleEmbedding)(x, [0, 1])
            qml.ctrl(qml.RX, 1)(w[0], 0)
            @qml.for_loop(2)
            def loop(wire):
                qml.H(wire)
            loop()
            return x[..., 0]
        """
    ),
    "observables": defining(
        "H = qml.Hamiltonian([0.5, 2], [qml.Z(0), qml.X(0) @ qml.Y(1)]); wires = qml.wires.Wires([0, 1])\n"
        "def circuit(inputs, w):\n    qml.AngleEmbedding(inputs + w, wires)\n    return qml.expval(H)"
    ),
    "own operator": CHANGES["own operator"],
    "own transform": CHANGES["transform"],
    "PennyLane's transform": reading("wrap = qml.transforms.cancel_inverses", "1.0"),
    "transformed function": reading("circuit = qml.transforms.cancel_inverses(circuit)", "1.0"),
    "transformed device": reading(
        "wrap = lambda q: q.update(device=qml.noise.insert(q.device, qml.RX, 0.1))", "1.0"
    ),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Runs a case's source, and gives its namespace with the `qnode`."""
    monkeypatch.setenv("HQNN_SCALE", "1")
    monkeypatch.setitem(sys.modules, "hqnn_settings", ModuleType("hqnn_settings"))

    def run(source):
        module = ModuleType("hqnn_case")
        monkeypatch.setitem(sys.modules, "hqnn_case", module)
        space = vars(module)
        space.update(folder=tmp_path, patch=lambda *what: monkeypatch.setattr(*what, raising=False))
        exec(compile(IMPORTS + source, "case.py", "exec"), space)
        qnode = qml.QNode(space["circuit"], qml.device("default.qubit", wires=2))
        space["qnode"] = space["wrap"](qnode) if "wrap" in space else qnode
        return space

    with torch.enable_grad():
        yield run
    torch.set_default_dtype(torch.float32)


def layers(space):
    kinds = hqnn.QuantumLayer, qml.qnn.TorchLayer
    return [kind(space["qnode"], {"w": 2}, {"w": torch.tensor([0.3, 0.8])}) for kind in kinds]


INPUTS = torch.tensor([[0.7, 0.2], [-0.4, 1.1]])


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_between_calls_is_followed(load, name):
    source, change = CHANGES[name]
    space = load(source)
    ours, theirs = layers(space)
    before = theirs(INPUTS)
    for _ in range(3):
        torch.testing.assert_close(ours(INPUTS), before)
    exec(change, space)
    found, after = ours(INPUTS), theirs(INPUTS)
    assert not torch.allclose(before, after, atol=0.01)
    torch.testing.assert_close(found, after)


@pytest.mark.parametrize("name", SEQUENCES)
def test_a_function_with_a_memory_is_called_once_for_each_batch(load, name):
    results = []
    for index in range(2):
        torch.manual_seed(0)
        layer = layers(load(SEQUENCES[name]))[index]
        results.append(torch.stack([layer(INPUTS) for _ in range(7)]))
    assert not torch.allclose(results[1][0], results[1])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_functions_are_replayed(load, name):
    ours, theirs = layers(load(ORDINARY[name][0]))
    for _ in range(3):
        torch.testing.assert_close(ours(INPUTS), theirs(INPUTS))
    assert ours.why_called is None


def test_what_a_function_stores_stays_up_to_date(load):
    space = load(OBJECT + "\ndef angle(x, w):\n    o.a = x\n    return x[..., 0]")
    ours, _ = layers(space)
    for inputs in (INPUTS[0], INPUTS[0], *INPUTS, *INPUTS):
        ours(inputs)
        assert torch.equal(space["o"].a, inputs)


@pytest.mark.parametrize(
    "gates",
    [
        "qml.RandomLayers(many, [0, 1], seed=None)",
        "qml.adjoint(qml.RandomLayers)(many, [0, 1], seed=None)",
        "qml.RandomLayers(many, [0, 1], seed=None).decomposition()",
        "qml.RandomLayers.compute_decomposition(many, qml.wires.Wires([0]), 0, None, (qml.RX, qml.RY), None)",
    ],
)
def test_templates_without_a_seed_are_drawn_for_every_call(load, gates):
    ours, _ = layers(load(f"def angle(x, w):\n    many = w.repeat(1, 20)\n    {gates}\n    return x[..., 0]"))
    assert len({ours(INPUTS).sum().item() for _ in range(4)}) == 4


def test_a_random_template_that_is_in_reach_but_not_run_allows_replays(load):
    table = "TEMPLATES = {'random': qml.RandomLayers, 'basic': qml.BasicEntanglerLayers}\n"
    space = load(f"{table}def angle(x, w):\n    TEMPLATES['basic'](w[None], [0, 1])\n    return x[..., 0]")
    ours, theirs = layers(space)
    for _ in range(3):
        torch.testing.assert_close(ours(INPUTS), theirs(INPUTS))
    assert ours.why_called is None and sys.getprofile() is None


def test_replays_resume_once_a_value_has_settled(load):
    space = load(CHANGES["global"][0])
    ours, _ = layers(space)
    for space["a"] in range(8):
        ours(INPUTS)
    assert "keeps changing" in ours.why_called
    for _ in range(60):
        ours(INPUTS)
    assert ours.why_called is None
