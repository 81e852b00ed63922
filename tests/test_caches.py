from warpfold.caches import Cache


def test_the_key_that_was_used_longest_ago_goes_first():
    cache = Cache(2)
    cache["a"], cache["b"] = 1, 2
    assert cache.get("a") == 1
    cache["c"] = 3
    assert [cache.get(key) for key in "acb"] == [1, 3, None]
