"""Methods that go on learning from the test images, without their labels."""
