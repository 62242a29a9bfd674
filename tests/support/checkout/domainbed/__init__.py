"""A small package with DomainBed's interface, written for these tests. It holds none of DomainBed's code."""
