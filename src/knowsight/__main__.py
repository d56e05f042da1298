"""`python -m knowsight`, which is also how torchrun starts it."""

from knowsight.app.main import main

main()
