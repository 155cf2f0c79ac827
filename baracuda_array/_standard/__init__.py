"""The functions of the Array API standard, in modules that follow the sections of the specification."""
