from polypstudio.formatting import counted, minutes


def test_only_one_is_singular():
    assert [counted(n, "frame") for n in (0, 1, 1200)] == ["0 frames", "1 frame", "1,200 frames"]
    assert [minutes(s) for s in (5, 130, 7200)] == ["1 minute", "2 minutes", "2.0 hours"]
