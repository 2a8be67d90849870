import pytest

from app.errors import InvalidInputError
from app.formats.catalogue import read_catalogue
from app.formats.options import ReadOptions


def rows(path, **options):
    table = read_catalogue(path, ReadOptions(**options)).table
    return [tuple(row.values()) for row in table.to_pylist()]


@pytest.mark.parametrize(
    "content",
    [
        '1::"Été": Two, The (1995)::Drama|War\n'.encode("latin-1"),
        ('1|"Été": Two, The (1995)|01-Jan-1995||' + "|0" * 19 + "\n").encode("latin-1"),
        'movieId,title,genres\n1,"""Été"": Two, The (1995)",Drama|War\n',
        '{"id": 1, "name": "\\"Été\\": Two, The (1995)"}',
        'item_id:token\tmovie_title:token_seq\n1\t"Été": Two, The (1995)\n',
    ],
    ids=["movies.dat", "u.item", "movies.csv", "json lines", "typed header"],
)
def test_titles_are_read_from_every_format(save, content):
    assert rows(save(content)) == [("1", '"Été": Two, The (1995)', None)]


def test_an_empty_cell_says_nothing_and_the_last_word_on_an_item_wins(save):
    path = save("item_id,title,available\na,Old,TRUE\nb,,\nc,C,yes\na,New,\na,,0\n")
    assert rows(path) == [("a", "New", False), ("c", "C", True)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("item_id,available\na,maybe\n", 'line 2: the availability "maybe" is neither'),
        ("item_id,title\na," + "x" * 1001, "line 2: the title is longer"),
        ("item_id,colour\na,red\n", "neither titles nor availability"),
    ],
    ids=["availability", "title", "columns"],
)
def test_a_bad_catalogue_says_why(save, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read_catalogue(save(content))


@pytest.mark.parametrize(
    ("available", "cells"),
    [
        (True, ["in stock", "IN_STOCK", "https://schema.org/InStock", "pre-order", "onbackorder"]),
        (False, ["out of stock", "outofstock", "Sold out", "discontinued", "not available"]),
    ],
)
def test_the_words_of_product_feeds_say_what_is_available(save, available, cells):
    path = save("id,availability\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
    assert [row[2] for row in rows(path)] == [available] * len(cells)


def test_columns_are_chosen_by_name_or_number_or_left_unread(save):
    path = save("id,name,label,active,live\na,Internal,Mug,maybe,0\n")
    assert rows(path, title_column="label", available_column="live") == [("a", "Mug", False)]
    assert rows(path, available_column="none") == [("a", "Internal", None)]
    assert rows(save("Mug,17\n"), item_column="2", title_column="1") == [("17", "Mug", None)]


def test_a_repeated_header_is_no_item(save):
    assert rows(save("id,title\na,A\nid,title\nb,B\n")) == [("a", "A", None), ("b", "B", None)]
