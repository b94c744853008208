"""Files and messages. Units and colour order are converted here, at the edge."""
