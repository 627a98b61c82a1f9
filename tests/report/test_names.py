from pgo_tool.elf.names import brief, is_named

PAIR = "std::pair<std::basic_string<char, std::char_traits<char>>, std::vector<unsigned char>>"


def test_a_long_name_loses_its_template_arguments_and_still_names_the_function():
    name = f"std::_Rb_tree<int, {PAIR}>::operator<<<{PAIR}>"
    assert brief(name) == "std::_Rb_tree<*>::operator<<<*>"
    assert is_named([name], brief(name))


def test_a_short_name_stays():
    assert brief("Ring<int, 4>::push") == "Ring<int, 4>::push"
