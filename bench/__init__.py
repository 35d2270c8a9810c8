"""Times Tenon beside other inference engines. See README.md in this folder."""
