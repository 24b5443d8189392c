"""What people look at: tables, sentences, figures, and the monitor's web pages.

Nothing below imports this folder. A scorecard or a monitor loads a module here by its name, when it
is asked to show itself.
"""
