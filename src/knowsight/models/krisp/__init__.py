"""The parts of KRISP's two branches, `branches/visualbert.py` and `branches/graph_network.py`."""
