"""How a detector turns its network's errors into scores.

A reader (``series.py`` or ``samples.py``) runs the network and gives :class:`~.observations.Observations`. The
:class:`~.profile.Profile` says how unusual they are, as the sum of the parts in ``rows.py`` and ``stretches.py``.
"""
