from tests.ops import listing


def test_the_table_of_operations_is_up_to_date():
    assert listing.START in listing.page()
    assert listing.PAGE.read_text("utf-8") == listing.page(), "run `python -m tests.ops.listing`"
