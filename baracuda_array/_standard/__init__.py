"""The functions of the Array API standard, one module for each section of the specification."""
