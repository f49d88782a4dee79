int hip_launch(void);

int main(void) {
    hip_launch();
    return 0;
}
