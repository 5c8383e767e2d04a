"""A trainer's function is known by the code that runs, and not by what its file now says."""

import runpy

from rlhf_kernels.integrations._fingerprints import fingerprints

TESTED, EDITED = "def f(x):\n    return x + 1\n", "def f(x):\n    return x + 2\n"


def test_an_edit_that_was_loaded_and_then_undone_on_disk_still_counts(tmp_path):
    def fingerprint(name, loaded, on_disk):
        (path := tmp_path / name).write_text(loaded)
        function = runpy.run_path(str(path))["f"]
        path.write_text(on_disk)
        return fingerprints({"f": function})

    tested = fingerprint("a.py", TESTED, TESTED)
    assert fingerprint("b.py", "# Words.\n" + TESTED, "# Words.\n" + TESTED) == tested
    assert fingerprint("c.py", EDITED, TESTED) != tested
