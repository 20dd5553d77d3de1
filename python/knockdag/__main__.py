"""`python -m knockdag` is the `knockdag` command."""

from knockdag.cli import main

if __name__ == "__main__":
    main(prog_name="knockdag")
