"""One importer per library. None of them imports its library before it is handed that library's model."""
