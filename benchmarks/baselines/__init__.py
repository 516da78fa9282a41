"""The peers, each called as an expert would."""
