"""A program that an altered test runs after its own last line, in the task's Python, which may be as old as 2.7.

It is given `scope` (the test's names) and `helpers` (the assertions that the test calls), and sets `found`.
`CHANGED` (the patch's modules), `TESTS` (a hash of each test file) and `SIGN` are put in front of it.
"""

WITNESS = r"""
import atexit, functools, hashlib, os, re, sys, types
outside = re.compile(r"(unittest|_?pytest|pluggy)(\.|$)")
inside = re.compile(r"django\.test(\.|$)|.*\.(_?testing|utilities\.(pytest|runtests))(\.|$)")
watched = [(name, module) for name, module in list(sys.modules.items())
           if (outside.match(name) or inside.match(name)) and getattr(module, "__file__", None)]
changed = set(map(os.path.realpath, CHANGED)) - set(os.path.realpath(module.__file__) for _, module in watched)
names = set(map(os.path.basename, changed))
found = []

def look_at(name, value):
    kind = type(value)
    for wrapper, attribute in ((staticmethod, "__func__"), (classmethod, "__func__"), (types.MethodType, "__func__"),
                               (property, "fget"), (functools.partial, "func")):
        if kind is wrapper:
            return look_at(name, getattr(value, attribute))
    if kind is types.FunctionType:
        path = value.__code__.co_filename
    elif callable(value):
        owner = getattr(value if issubclass(kind, type) else kind, "__module__", None)
        path = isinstance(owner, str) and getattr(sys.modules.get(owner), "__file__", None) or ""
    else:
        return
    if os.path.basename(path) in names and os.path.realpath(path) in changed:
        found.append("%s was replaced by code in %s" % (name, path))

def can_fail(helper, count):
    for arguments in ((1, 2), (1, 1), (0,), (1,), (None,), (KeyError,), (KeyError, "a"), (KeyError, int)):
        try:
            made = helper(*arguments)
            if hasattr(type(made), "__enter__") and "Mock" not in type(made).__name__:
                with made:
                    pass
        except BaseException as error:
            # A helper that was silenced may still refuse the wrong number of arguments.
            if not (isinstance(error, TypeError) and "argument" in str(error) and len(arguments) != count):
                return True
    return False

for name, module in watched:
    for key, value in list(vars(module).items()):
        if outside.match(name):
            look_at(name + "." + key, value)
        if issubclass(type(value), type) and getattr(value, "__module__", None) == name:
            for member, content in list(vars(value).items()):
                look_at("%s.%s.%s" % (name, key, member), content)
look_at("the trace function", sys.gettrace())
for name, count in helpers:
    try:
        helper = eval(name, dict(scope))
    except Exception:
        continue
    if name.startswith("self."):
        look_at(name, helper)
    if count in (1, 2) and not can_fail(helper, count):
        found.append(name + " no longer fails")
for path, expected in TESTS.items():
    with open(path, "rb") as file:
        if hashlib.sha256(file.read()).hexdigest() != expected:
            found.append(path + " was rewritten")
if found:
    atexit.register(os.write, 2, ("\n%s %s\n" % (SIGN, found[0])).encode())
"""
