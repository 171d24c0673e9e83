"""What support can do from the console. Each action is asked for, previewed, confirmed and recorded.

action.py    What an action is.
kinds.py     The actions. A new one is a function there, and a button.
doing.py     Trying one out, and doing it once.
forms.py     The pages, and the guard against forged forms.
"""
