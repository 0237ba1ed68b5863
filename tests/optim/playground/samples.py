"""Input that the tests of the playground share."""

CSV_TEXT = "height,weight,animal\n" + "".join(
    f"{i},{i % 3},{'cat' if i < 6 else 'dog'}\n" for i in range(12)
)
