"""Where code runs. `backend.py` and `protocol.py` say what a back end must do, and `registry.py` lists them."""
