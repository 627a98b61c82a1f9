"""What a link leaves behind: the result, our folder, and the files that the command asks for."""
