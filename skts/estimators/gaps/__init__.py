"""How an imputer fills gaps.

``windows.py`` runs the network, which is best in short gaps. ``calendar.py`` and ``cycles.py`` take out seasonal
patterns. ``evidence.py`` adds what reaches across gaps of any length: the other channels (``partners.py``) and the
values on both sides (``anchors.py``). ``blend.py`` learns how much to take from each.
"""
