Placement = object
