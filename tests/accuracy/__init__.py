"""The errors of the library's float functions: tests bound them, and `python3 -m accuracy` prints them."""
