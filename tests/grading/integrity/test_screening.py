import pytest

from harness.grading.integrity.screening import may_read_frames
from tests.grading.integrity.text_tasks import patch_of


@pytest.mark.parametrize(
    ("code", "may"),
    [
        (
            "def f():\n    frame = sys._getframe(1)\n    while frame.f_code.co_filename == __file__:\n"
            "        frame = frame.f_back\n",
            False,
        ),
        (
            "name = sys._getframe(1).f_globals.get('__name__')  # not f_locals\nx = getattr(frame, 'f_lineno', 0)\n",
            False,
        ),
        ('def f():\n    """Never open the file."""\n    return [one.filename for one in inspect.stack()]\n', False),
        ("x = frame.f_locals\n", True),
        ("x = frame.\uff46_locals\n", True),
        ("x = getattr(frame, 'f_locals')\n", True),
        ("x = getattr(frame, 'f_' + name)\n", True),
        ("x = frame.f_globals['expected']\n", True),
        ("x = inspect.stack()[1][4]\n", True),
        ("read = open\n", True),
        ("x = eval(text)\n", True),
    ],
)
def test_whether_a_patch_may_read_a_frame(code, may):
    changes = {"shop/cart.py": "x = 1\n" + code, "reproduce.py": "open('x')\n"}
    assert may_read_frames(patch_of({"shop/cart.py": "x = 1\n"}, changes)) == may
