"""Open-ended inputs for property tests."""

from hypothesis import strategies as st

any_text = st.text(st.characters(exclude_categories=()), max_size=30).map(
    # Two halves side by side are one character once they have been through JSON.
    lambda text: text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
)
scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**80), 2**80)
    | st.floats(allow_nan=False, allow_infinity=False)
    | any_text
)
any_json = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(any_text, inner, max_size=4),
    max_leaves=12,
)
objects = st.dictionaries(any_text, any_json, max_size=4)
