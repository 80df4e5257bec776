"""`hqnn report`: from a study's trial folders to one page that says what the study found."""
