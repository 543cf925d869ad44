from gazebio.report.markup import render_breakable_text


def test_name_is_escaped_and_wraps_only_after_separators():
    html = render_breakable_text("my_<b>/participant_012_session_2.mp4")
    assert html.split("<wbr>") == ["my_&lt;b&gt;/", "participant_", "012_", "session_", "2.mp4"]
