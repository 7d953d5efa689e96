"""The stream API and all beneath it: views, lowering, the dependency pass and the driver."""
