import pytest

from tilewright_core.bundle import MAX_BYTES, Bundle, SourceFile, gather
from tilewright_core.errors import InputError


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / next(iter(files))


def test_a_bundle_follows_imports_and_includes_and_takes_nothing_else(tmp_path):
    needed = {
        "k.py": "import os, lib.a\nsource, log, outside = 'src/k.c', 'run.log', '../up.c'",
        "lib/__init__.py": "",
        "lib/a.py": "from . import b",
        "lib/b.py": "",
        "src/k.c": '#include "../k.h"\n#include <stdio.h>',
        "k.h": "",
    }
    others = {"run.log": "", "unused.py": "", ".env": "", "../up.c": ""}
    bundle = gather(write(tmp_path / "project", needed | others))
    assert sorted(file.path for file in bundle.files) == sorted(needed)


def test_a_version_follows_content_and_not_place(tmp_path):
    def version(folder, name, helper):
        return gather(write(tmp_path / folder, {name: "import h", "h.py": helper})).version("f")

    assert version("a", "k.py", "x = 1") == version("b", "j.py", "x = 1")
    assert version("a", "k.py", "x = 1") != version("a", "k.py", "x = 2")


@pytest.mark.parametrize("path", ["../k.py", "/k.py", "a/../../k.py", ""])
def test_a_path_cannot_leave_the_folder(path):
    with pytest.raises(InputError, match="leaves the kernel's folder"):
        Bundle((SourceFile(path, b""),))


def test_a_large_bundle_is_refused(tmp_path):
    with pytest.raises(InputError, match="more than 4 MiB"):
        gather(write(tmp_path, {"k.py": "'big.h'", "big.h": " " * MAX_BYTES}))


MAIN = 'if __name__ == "__main__":'
LOAD = "def load():\n    import extra\n"
SCRIPT_ONLY = [
    f"{MAIN}\n    import extra",
    f"{MAIN}\n    try:\n        from extra import URL\n    except ImportError:\n        pass",
    f"{MAIN}\n    runpy.run_path('extra.py')",
    f"FILE = 'extra.py'\n{MAIN}\n    runpy.run_path(FILE)",
    "if '__main__' == __name__ and sys.argv:\n    import extra",
    "if __name__ != '__main__':\n    pass\nelse:\n    import extra",
    "if not __name__ == '__main__':\n    pass\nelif x:\n    import extra",
    "if __name__ in ('__main__', '__mp_main__'):\n    import extra",
    "SCRIPT = __name__ == '__main__'\nif SCRIPT:\n    import extra",
    "match __name__:\n    case '__main__':\n        import extra",
    "x = run('extra.py') if __name__ == '__main__' else None",
    "if TYPE_CHECKING:\n    import extra",
    "if typing.TYPE_CHECKING:\n    import extra",
    "def main():\n    import extra",
    f"{LOAD}__name__ == '__main__' and load()",
    f"{LOAD}def go():\n    load()\n    go()\n{MAIN}\n    sys.exit(go())",
    f"{LOAD}def k():\n    def load(): np.load('load')\n    return load\n{MAIN}\n    load()",
    f"@timed\n{LOAD}{MAIN}\n    load()",
    f"@app.command()\n{LOAD}{MAIN}\n    app()",
    f"class App:\n    def go(self):\n        import extra\n{MAIN}\n    App().go()",
    "def go():\n    if __name__ != '__main__':\n        return\n    import extra\ngo()",
    f"import helper\n{MAIN}\n    helper.upload()",
    f"from helper import upload\n{MAIN}\n    upload()",
    "import tested",
]
NEEDED = [
    f"import extra\n{MAIN}\n    import extra",
    f"{MAIN}\n    pass\nelse:\n    import extra",
    "if __name__ != '__main__':\n    import extra",
    "if __name__ == '__main__' or x:\n    import extra",
    "if __name__ == 'k':\n    import extra",
    "if not TYPE_CHECKING:\n    import extra",
    "SCRIPT = __name__ == '__main__'\nSCRIPT = x\nif SCRIPT:\n    import extra",
    LOAD,
    f"def k():\n    import extra\n{MAIN}\n    tw.tune(k)",
    f"@tw.kernel()\n{LOAD}{MAIN}\n    tw.tune(load)",
    f"{LOAD}def k():\n    load()\n{MAIN}\n    load()",
    f"{LOAD}def k(load=load):\n    load()\n{MAIN}\n    load()",
    f"{LOAD}def k():\n    [load for load in load()]\n{MAIN}\n    load()",
    f"{LOAD}@tw.kernel(inputs=load)\ndef k(): pass\n{MAIN}\n    load()",
    f"{LOAD}def k():\n    globals()['load']()\n{MAIN}\n    load()",
    f"def main():\n    import extra\ndef k():\n    main()\n{MAIN}\n    main()",
    f"FILE = 'extra.py'\ndef k():\n    open(FILE)\n{MAIN}\n    print(FILE)",
    f"TEXT = open('extra.py').read()\n{MAIN}\n    print(TEXT)",
    f"class App:\n    import extra\n{MAIN}\n    App()",
    f"import helper\ndef k():\n    helper.upload()\n{MAIN}\n    helper.upload()",
    "from tested import check as c\ndef k():\n    c()",
    "def k():\n    from tested import check\n    check()",
    "import tested\ndef k():\n    getattr(tested, 'check')()",
    f"import back\n{LOAD}{MAIN}\n    load()",
    "x = " + " + ".join(["1"] * 2000) + "\nimport extra",
]


@pytest.mark.parametrize("text", SCRIPT_ONLY + NEEDED, ids=lambda text: text[:80])
def test_a_file_travels_only_if_workers_may_need_it(tmp_path, text):
    files = {
        "k.py": text,
        "extra.py": "",
        "helper.py": "def upload():\n    import extra",
        "tested.py": f"def check():\n    import extra\n{MAIN}\n    check()",
        "back.py": "def use():\n    import k\n    k.load()",
    }
    sent = [file.path for file in gather(write(tmp_path, files), "k").files]
    assert ("extra.py" in sent) == (text in NEEDED)


def test_a_kernel_with_no_reference_sends_its_sources(tmp_path):
    (tmp_path / "table.bin").write_bytes(b"1")
    (tmp_path / "k.py").write_text("k = tw.kernel(inputs=make, sources=['table.bin'])(build)")
    assert [file.path for file in gather(tmp_path / "k.py").files] == ["k.py", "table.bin"]
