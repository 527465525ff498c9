# SPDX-License-Identifier: Apache-2.0
"""The headers, the exported symbols, liblamina(3) and the recorded ABI agree."""
import re
import shutil
import subprocess
import sys

import pytest

from support import BUILD, SOURCE

HEADERS = SOURCE / "client/include"

needs_64_bits = pytest.mark.skipif(sys.maxsize < 2**32, reason="the ABI is recorded for 64-bit machines")


@pytest.fixture(scope="module")
def declared():
    """The declaration of each public function, by name."""
    text = "".join(header.read_text() for header in HEADERS.rglob("*.h"))
    found = re.findall(r"^LAMINA_API ([^(]*?(\w+)\(.*?\));", text, re.MULTILINE | re.DOTALL)
    assert len(found) == text.count("\nLAMINA_API ") > 0
    return {name: " ".join(declaration.split()) for declaration, name in found}


def test_exactly_the_declared_functions_are_exported(declared):
    table = subprocess.check_output(["nm", "-D", "--defined-only", BUILD / "lib/liblamina.so"], text=True)
    listed = re.findall(r"^ +(\w+);", (SOURCE / "client/liblamina.sym").read_text(), re.MULTILINE)
    assert sorted(re.findall(r" [^A] (\w+)", table)) == sorted(listed) == sorted(declared)


def test_the_manual_has_each_function_as_it_is_declared(declared):
    page = (SOURCE / "docs/liblamina.3.scd").read_text()
    documented = {}
    for result, name, parameters in re.findall(r"^(\w.*)\*(lamina_\w+)\*(\(.*\))", page, re.MULTILINE):
        parameters = re.sub(r"\b_(\w+)_\b", r"\1", parameters)
        documented[name] = (result + name + parameters).replace("\\", "")
    assert documented == declared


def check_abi(*options):
    return subprocess.run([SOURCE / "tools/check-abi", *options, BUILD], stdout=subprocess.PIPE, text=True)


def check_edited(tmp_path, *edits):
    headers = shutil.copytree(HEADERS, tmp_path / "include")
    layer = headers / "lamina/layer.h"
    for old, new in edits:
        assert old in layer.read_text()
        layer.write_text(layer.read_text().replace(old, new))
    return check_abi("--headers", headers)


@needs_64_bits
def test_the_recorded_abi_holds():
    result = check_abi()
    assert result.returncode == 0, result.stdout


GROWTH = ("size_t n_init_files;", "size_t n_init_files; uint64_t more;")
BREAKS = {
    "member-moved": ("uint64_t size_limit; /* a hard", "uint64_t first, size_limit; /*", "create_options"),
    "member-retyped": ("uint64_t parent_id;  /*", "uint32_t parent_id; /*", "parent_id"),
    "member-removed": ("uint32_t n_mounts;", "", "n_mounts"),
    "array-item-grown": ("size_t size;", "size_t size, more;", "lamina_init_file"),
    "parameter-added": ("lamina_release(", "lamina_release(int more, ", "lamina_release"),
    "flag-moved": ("VIEW (UINT64_C(1) << 2)", "VIEW (UINT64_C(1) << 9)", "LAMINA_CREATE_VIEW"),
    "enumerator-changed": ("KIND_VIEW = 3", "KIND_VIEW = 4", "LAMINA_KIND_VIEW"),
}


@needs_64_bits
def test_the_interface_may_grow(tmp_path):
    flag = ("#define LAMINA_CREATE_VIEW", "#define LAMINA_CREATE_MORE (1 << 9)\n#define LAMINA_CREATE_VIEW")
    result = check_edited(tmp_path, GROWTH, flag)
    assert result.returncode == 0, result.stdout


@needs_64_bits
@pytest.mark.parametrize("old, new, subject", BREAKS.values(), ids=BREAKS.keys())
def test_a_break_is_found_even_beside_growth(tmp_path, old, new, subject):
    result = check_edited(tmp_path, GROWTH, (old, new))
    assert result.returncode != 0 and subject in result.stdout, result.stdout


@needs_64_bits
def test_a_function_may_not_leave_its_version(tmp_path, declared):
    (tmp_path / "lib").mkdir()
    (tmp_path / "stub.c").write_text("".join(f"void {name}(void) {{}}" for name in declared))
    (tmp_path / "stub.sym").write_text("LAMINA_1 { lamina_*; }; LAMINA_1.1 { lamina_tag; } LAMINA_1;")
    link = "cc -shared stub.c -Wl,-soname,liblamina.so.1,--version-script=stub.sym -o lib/liblamina.so"
    subprocess.run(link.split(), cwd=tmp_path, check=True)

    result = subprocess.run([SOURCE / "tools/check-abi", tmp_path], stdout=subprocess.PIPE, text=True)
    assert result.returncode != 0 and re.search(r"\[D\].*lamina_tag_in_LAMINA_1", result.stdout)
