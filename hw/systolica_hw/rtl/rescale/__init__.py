"""The multipliers and shifters that stores and the vector engine share."""
