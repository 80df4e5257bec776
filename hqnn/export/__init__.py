"""A trained model as OpenQASM 3 and a script that needs only NumPy and Qiskit."""
