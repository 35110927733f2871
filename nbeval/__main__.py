"""`python -m nbeval` is the same as `nbeval`."""

from nbeval.cli import main

if __name__ == "__main__":
    main()
